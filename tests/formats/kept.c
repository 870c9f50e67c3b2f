#include "tests/formats/kept.h"

#include <math.h>

#include "base/text.h"
#include "tests/support/files.h"

#define TOLERANCE 1e-3

struct pt_error err;

void kept_copy(void)
{
    assert_prints(ARGUMENTS("cp", "-RP", "--no-preserve=mode",
                            (PTFLOW_SOURCE_DIR "/tests/formats/kept/0.1/."), "."),
                  "");
}

void assert_prints(const char *const *command, const char *part)
{
    struct program program = program_run(command);

    assert_exit(program, 0);
    assert_contains(program.out, part);
    program_free(&program);
}

cJSON *json_printed_by(const char *const *command)
{
    struct program program = program_run(command);

    assert_exit(program, 0);

    cJSON *document = json_parse(program.out, strlen(program.out), command[1], &err);

    assert_made(document);
    program_free(&program);
    return document;
}

void assert_cached(const char *run, const char *stage, bool is_cached)
{
    cJSON *status = json_printed_by(PTFLOW("status", run, "--json"));
    const cJSON *found = json_member(json_member(status, "stages"), stage);

    ck_assert_pstr_eq(cJSON_GetStringValue(json_member(found, "state")), "done");
    ck_assert_msg(cJSON_IsTrue(json_member(found, "cached")) == is_cached, "stage '%s'", stage);
    cJSON_Delete(status);
}

static bool is_time(const char *name)
{
    return text_ends_with(name, "_s") || strcmp(name, "data_wait_share") == 0;
}

static void compare(const char *name, const cJSON *kept, const cJSON *now)
{
    const cJSON *item;
    int index = 0;

    ck_assert_msg(now != NULL && now->type == kept->type, "'%s' is gone, or of another type", name);
    if (cJSON_IsString(kept))
        ck_assert_str_eq(now->valuestring, kept->valuestring);
    if (cJSON_IsArray(kept))
        ck_assert_int_eq(cJSON_GetArraySize(now), cJSON_GetArraySize(kept));
    if (cJSON_IsNumber(kept))
        ck_assert_msg(fabs(now->valuedouble - kept->valuedouble) <=
                          TOLERANCE * fabs(kept->valuedouble),
                      "'%s' is %.9g, and was %.9g", name, now->valuedouble, kept->valuedouble);

    cJSON_ArrayForEach(item, kept) {
        if (cJSON_IsArray(kept))
            compare(name, item, cJSON_GetArrayItem(now, index++));
        else if (!is_time(item->string))
            compare(item->string, item, json_member(now, item->string));
    }
}

void assert_still_holds(cJSON *kept, cJSON *now)
{
    assert_made(kept);
    compare("the whole", kept, now);
    cJSON_Delete(kept);
    cJSON_Delete(now);
}

void assert_file_still_holds(const char *kept, const char *now)
{
    if (text_ends_with(kept, ".jsonl"))
        assert_still_holds(load_json_lines(kept), load_json_lines(now));
    else
        assert_still_holds(json_load(kept, &err), json_load(now, &err));
}
