#include "pipeline/gc.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "pipeline/plan.h"
#include "pipeline/store.h"
#include "tests/pipeline/fixture.h"

#define STAGES 4
#define PARTIAL ".partial-0123456789abcdef"

/* A run of the usual recipe. Each entry's output gets one file. */
struct run {
    struct recipe *recipe;
    struct plan *plan;
};

static struct buffer told;

static struct run plan_run(const char *folder, const char *const *assignments)
{
    struct run run = {.recipe = fixture_load(RECIPE_PATH, assignments)};

    assert_made(run.recipe);
    run.plan = plan_create(run.recipe, &(struct plan_request){.run = folder}, &err);
    assert_made(run.plan);
    return run;
}

static void claim(struct run run)
{
    assert_ok(folder_create(run.plan->run, &err));
    assert_ok(plan_claim(run.plan, &err));
}

static void end_run(struct run run)
{
    plan_destroy(run.plan);
    recipe_destroy(run.recipe);
}

static void complete(const char *folder, const char *const *assignments)
{
    struct run run = plan_run(folder, assignments);

    claim(run);
    for (int i = 0; i < STAGES; i++) {
        const struct plan_stage *stage = &run.plan->stages[i];
        char result[PATH_MAX];
        int lock;

        ck_assert_int_eq(store_try_lock(stage->entry, stage->description, &lock, &err), 1);
        assert_ok(store_link(stage->entry, run.plan->run, stage->stage->name, &err));
        assert_ok(path_format(result, &err, "%s/output/result", stage->entry));
        test_write_text(result, "work");
        fixture_finish(stage->entry);
        store_unlock(lock);
    }
    end_run(run);
}

static bool is_scrap(const char *path)
{
    return text_ends_with(path, "/.scrap");
}

static void listen_to(void *context, const char *line)
{
    buffer_print(context, "%s\n", line);
}

static int64_t try_collect(struct gc_request request)
{
    request.store = request.store != NULL ? request.store : "runs/.store";
    request.is_leftover = is_scrap;
    request.tell = listen_to;
    request.context = &told;

    buffer_truncate(&told, 0);
    return gc_collect(&request, &err);
}

static int count_entry(void *count, const char *name, struct pt_error *failure)
{
    (void)failure;
    *(int *)count += name[0] != '.';
    return 0;
}

/* Returns how many names are left in the store. */
static int collect(struct gc_request request)
{
    int count = 0;

    assert_ok(try_collect(request));
    assert_ok(folder_visit(request.store != NULL ? request.store : "runs/.store", count_entry,
                           &count, &err));
    return count;
}

static const struct gc_request usual;

static void start_from_a_finished_run(void)
{
    fixture_write_usual();
    complete("runs/a", NULL);
}

static void forget_what_was_told(void)
{
    buffer_free(&told);
}

START_TEST(only_superseded_entries_go)
{
    ck_assert_int_eq(try_collect(usual), 0);

    complete("runs/a", ARGUMENTS("pack.size=9"));

    int64_t bytes = try_collect((struct gc_request){.is_dry = true});

    ck_assert_int_gt(bytes, 0);
    assert_contains(buffer_text(&told), "would remove pack-");
    ck_assert_int_eq(try_collect(usual), bytes);
    assert_contains(buffer_text(&told), "removed pack-");

    ck_assert_int_eq(collect(usual), STAGES);
    ck_assert(path_exists("runs/a/pack/result") && path_exists("runs/a/score/result"));
}

START_TEST(a_file_with_two_names_is_freed_once)
{
    assert_ok(folder_create("runs/a/pack/.scrap", &err));
    test_write_text("runs/a/pack/.scrap/one", "work");
    ck_assert_int_eq(link("runs/a/pack/.scrap/one", "runs/a/pack/.scrap/two"), 0);
    ck_assert_int_eq(try_collect(usual), strlen("work"));
}
END_TEST

static const struct {
    const char *from;
    const char *to;
    const char *store;
} moves[] = {
    {"runs/a", "runs/renamed", "runs/.store"},
    {"runs", "elsewhere", "elsewhere/.store"},
};

START_TEST(a_run_that_moved_with_its_store_counts_until_it_is_deleted)
{
    struct gc_request request = {.store = moves[_i].store};

    assert_ok(path_rename(moves[_i].from, moves[_i].to, &err));
    ck_assert_int_eq(collect(request), STAGES);

    assert_ok(path_remove("runs/renamed", &err));
    assert_ok(path_remove("elsewhere/a", &err));
    ck_assert_int_eq(collect(request), 0);
    ck_assert_ptr_null(strstr(buffer_text(&told), "kept"));
}

START_TEST(a_far_run_that_is_missing_may_have_been_moved)
{
    struct gc_request request = {.store = "shared/store"};

    setenv("PTFLOW_STORE", request.store, 1);
    complete("far/b", NULL);
    ck_assert_int_eq(collect(request), STAGES);

    /* Another run takes its place, and must not be mistaken for it. */
    assert_ok(path_rename("far", "farther", &err));
    complete("far/b", ARGUMENTS("pack.size=9"));
    ck_assert_int_eq(try_collect(request), 0);
    assert_contains(buffer_text(&told), "far/b used: it is not there");
    ck_assert(path_exists("farther/b/pack/result"));

    request.forgets_missing = true;
    ck_assert_int_eq(collect(request), STAGES);
    ck_assert(path_exists("far/b/pack/result") && !path_exists("farther/b/pack/result"));
}

static bool would_gc_wait(void)
{
    struct flock whole = {.l_type = F_WRLCK};
    int lock = open("runs/.store/.runs/lock", O_RDONLY | O_CLOEXEC);

    ck_assert_int_eq(fcntl(lock, F_OFD_GETLK, &whole), 0);
    close(lock);
    return whole.l_type != F_UNLCK;
}

START_TEST(a_plan_is_safe_from_its_start)
{
    assert_ok(path_remove("runs/a", &err));

    struct run run = plan_run("runs/b", NULL);

    ck_assert_int_eq(run.plan->stages[0].verdict, PLAN_CACHED);
    ck_assert(would_gc_wait());

    claim(run);
    ck_assert(!would_gc_wait());
    ck_assert_int_eq(collect(usual), STAGES);
    end_run(run);
}

/* So that permissions bind root too. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    ck_assert_int_eq(syscall(SYS_capset, &header, none), 0);
}

START_TEST(a_read_only_store_serves_only_what_is_cached)
{
    struct run cached = plan_run("runs/b", NULL);
    struct run changed = plan_run("runs/b", ARGUMENTS("pack.size=9"));

    drop_capabilities();
    ck_assert_int_eq(chmod("runs/.store/.runs", 0555), 0);

    claim(cached);
    ck_assert_int_eq(plan_claim(changed.plan, &err), -1);
    assert_contains(err.text, "Permission denied");
    ck_assert(!would_gc_wait());

    ck_assert_int_eq(chmod("runs/.store/.runs", 0755), 0);
    end_run(cached);
    end_run(changed);
}

START_TEST(a_locked_entry_stays)
{
    char entry[PATH_MAX];
    int lock;

    ck_assert_ptr_nonnull(realpath("runs/a/pack/..", entry));
    ck_assert_int_eq(store_try_hold(entry, &lock, &err), 1);
    test_write_text("runs/a/pack/" PARTIAL, "in progress");
    ck_assert_int_eq(try_collect(usual), 0);

    assert_ok(path_remove("runs/a/pack/" PARTIAL, &err));
    assert_ok(path_remove("runs/a", &err));
    ck_assert_int_eq(collect(usual), 1);
    assert_contains(buffer_text(&told), "a run has locked it");

    store_unlock(lock);
    ck_assert_int_eq(collect(usual), 0);
}

START_TEST(leftovers_go)
{
    test_write_text("runs/a/pack/" PARTIAL, "12345");
    test_write_text("runs/a/fit/.scrap/file", "678");
    test_write_text("runs/.store/fit-0123456789abcdef0123456789abcdef.removed/lock", "9");

    ck_assert_int_eq(try_collect(usual), 9);
    assert_listing("runs/a/pack", "result");
    assert_listing("runs/a/fit", "result");
    ck_assert_int_eq(collect(usual), STAGES);
}

static const char *const strangers[] = {
    "runs/a/pack/notes.txt",
    "runs/a/pack/.partial-notes",
    "runs/a/pack/.nfs-notes",
    "runs/a/pack/../notes.txt",
    "runs/.store/notes.txt",
    "runs/.store/my-folder/key.json",
    "runs/.store/pack-0123456789abcdef0123456789abcdef/output/mine",
    "runs/.store/backup-0123456789abcdef0123456789abcdef/key.json",
};

START_TEST(what_ptflow_did_not_write_stays)
{
    char real[PATH_MAX];

    test_write_text(strangers[_i], "mine");
    ck_assert_ptr_nonnull(realpath(strangers[_i], real));
    ck_assert_int_eq(try_collect(usual), 0);
    assert_ok(path_remove("runs/a", &err));

    ck_assert_int_eq(collect(usual), 1);
    ck_assert(path_exists(real));
}

static bool may_force_pack(void)
{
    struct recipe *recipe = fixture_load(RECIPE_PATH, NULL);
    struct plan_request request = {.run = "runs/a", .forced = ARGUMENTS("pack"), .forced_count = 1};
    struct run run = {recipe, plan_create(recipe, &request, &err)};
    bool may = run.plan != NULL;

    end_run(run);
    return may;
}

START_TEST(force_spares_what_ptflow_did_not_write)
{
    char entry[PATH_MAX];

    test_write_text("runs/a/fit/caf\xe9.txt", "mine");
    ck_assert(!may_force_pack());
    assert_contains(err.text, ".txt, and redoing stage 'fit' would delete it");

    /* Now it counts as the stage's, though JSON cannot spell its name. */
    ck_assert_ptr_nonnull(realpath("runs/a/fit/..", entry));
    fixture_finish(entry);
    ck_assert(may_force_pack());
}

START_TEST(litter_stops_neither_force_nor_gc)
{
    test_write_text("runs/a/pack/.DS_Store", "a view");
    test_write_text("runs/a/pack/../.DS_Store", "a view");
    test_write_text("runs/a/pack/._result", "attributes");
    test_write_text("runs/a/pack/.nfs000000000a1b2c3d00000001", "deleted");
    test_write_text("runs/a/fit/__pycache__/model.pyc", "code");
    ck_assert(may_force_pack());

    assert_ok(path_remove("runs/a", &err));
    ck_assert_int_eq(collect(usual), 0);
}

/* The stage then finishes, and its mark lists the folder; or it never does. */
START_TEST(a_folder_that_was_set_aside_stays)
{
    char notes[PATH_MAX];

    test_write_text("runs/a/fit/checkpoints/step-5.kept/notes.txt", "mine");
    ck_assert_ptr_nonnull(realpath("runs/a/fit/checkpoints/step-5.kept/notes.txt", notes));
    assert_ok(path_remove("runs/a/fit/../finished", &err));
    if (_i == 0)
        fixture_finish(fixture_path("runs/a/fit/.."));

    ck_assert(!may_force_pack());
    assert_contains(err.text, "step-5.kept holds a file that ptflow did not write");

    assert_ok(path_remove("runs/a", &err));
    ck_assert_int_eq(collect(usual), 1);
    ck_assert(path_exists(notes));
}

static const char *const ways_in[] = {"pack.data=runs/a/pack", "pack.data=shortcut"};

START_TEST(an_entry_that_a_path_leads_into_stays)
{
    char output[PATH_MAX];

    test_write_text("runs/a/pack/text.txt", "made by a");
    ck_assert_ptr_nonnull(realpath("runs/a/pack", output));
    ck_assert_int_eq(symlink(output, "shortcut"), 0);
    fixture_finish(fixture_path("runs/a/pack/.."));

    complete("runs/b", ARGUMENTS(ways_in[_i]));
    assert_ok(path_remove("runs/a", &err));
    assert_ok(try_collect(usual));
    ck_assert(path_exists(output));

    assert_ok(path_remove("runs/b", &err));
    ck_assert_int_eq(collect(usual), 0);
}

static const char *const store_names[] = {"runs/.store", "other/link"};

START_TEST(a_copy_beside_the_store_counts_however_that_is_named)
{
    struct program copy = program_run(ARGUMENTS("cp", "-RP", "runs/a", "runs/copy"));

    assert_exit(copy, 0);
    program_free(&copy);
    assert_ok(folder_create("other", &err));
    ck_assert_int_eq(symlink("../runs/.store", "other/link"), 0);

    complete("runs/a", ARGUMENTS("pack.size=9"));
    ck_assert_int_eq(try_collect((struct gc_request){.store = store_names[_i]}), 0);
    ck_assert(path_exists("runs/copy/pack/result"));
}

START_TEST(no_link_is_followed)
{
    char output[PATH_MAX];

    test_write_text("mine/" PARTIAL, "mine");
    ck_assert_int_eq(symlink("../../mine", "runs/.store/pack-0123456789abcdef0123456789abcdef"), 0);
    ck_assert_int_eq(symlink("../../../../mine", "runs/a/fit/link"), 0);
    ck_assert_ptr_nonnull(realpath("runs/a/pack", output));
    assert_ok(path_remove(output, &err));
    ck_assert_int_eq(symlink("../../../mine", output), 0);
    ck_assert_int_eq(try_collect(usual), 0);

    assert_ok(path_remove("runs/a", &err));
    ck_assert_int_eq(collect(usual), 3);
    assert_listing("mine", PARTIAL);
}

START_TEST(a_damaged_record_or_another_folder_is_refused)
{
    test_write_text("runs/.store/.runs/0.json", "{}");
    assert_ok(path_remove("runs/a", &err));

    ck_assert_int_eq(try_collect(usual), -1);
    assert_contains(err.text, "0.json: is damaged");
    ck_assert_str_eq(buffer_text(&told), "");

    ck_assert_int_eq(try_collect((struct gc_request){.store = "project"}), -1);
    assert_contains(err.text, "project: is not a store");
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
}

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, start_from_a_finished_run, forget_what_was_told);
    tcase_add_test(cases, only_superseded_entries_go);
    tcase_add_test(cases, a_file_with_two_names_is_freed_once);
    tcase_add_loop_test(cases, a_run_that_moved_with_its_store_counts_until_it_is_deleted, 0,
                        COUNT_OF(moves));
    tcase_add_test(cases, a_far_run_that_is_missing_may_have_been_moved);
    tcase_add_test(cases, a_plan_is_safe_from_its_start);
    tcase_add_test(cases, a_read_only_store_serves_only_what_is_cached);
    tcase_add_test(cases, a_locked_entry_stays);
    tcase_add_test(cases, leftovers_go);
    tcase_add_loop_test(cases, what_ptflow_did_not_write_stays, 0, COUNT_OF(strangers));
    tcase_add_test(cases, force_spares_what_ptflow_did_not_write);
    tcase_add_test(cases, litter_stops_neither_force_nor_gc);
    tcase_add_loop_test(cases, a_folder_that_was_set_aside_stays, 0, 2);
    tcase_add_loop_test(cases, an_entry_that_a_path_leads_into_stays, 0, COUNT_OF(ways_in));
    tcase_add_loop_test(cases, a_copy_beside_the_store_counts_however_that_is_named, 0,
                        COUNT_OF(store_names));
    tcase_add_test(cases, no_link_is_followed);
    tcase_add_test(cases, a_damaged_record_or_another_folder_is_refused);
}
