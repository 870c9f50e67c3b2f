/* A depth-first search: a stage takes its place once all that it reads have theirs. */
#include "pipeline/graph.h"

#include <stdlib.h>

#include "base/memory.h"

struct search {
    struct recipe *recipe;
    size_t *places; /* for each stage, one more than its new index; 0 until it has one */
    size_t placed_count;
};

/* A stage that waits for its needs, and the one that waits for it. */
struct visit {
    struct search *search;
    struct recipe_stage *stage;
    const struct visit *reader;
};

static int place_stage(struct search *search, size_t index, const struct visit *reader,
                       struct pt_error *err);

static void spell_cycle(const struct visit *visit, const struct recipe_stage *first,
                        struct buffer *out)
{
    if (visit->stage != first)
        spell_cycle(visit->reader, first, out);
    buffer_print(out, "%s -> ", visit->stage->name);
}

static int check_no_cycle(const struct visit *innermost, const struct recipe_stage *needed,
                          struct pt_error *err)
{
    const struct visit *visit = innermost;
    struct buffer cycle = {0};

    while (visit && visit->stage != needed)
        visit = visit->reader;
    if (!visit)
        return 0;

    spell_cycle(innermost, needed, &cycle);
    pt_reject(err, "the stages read each other in a cycle, %s%s; give one of them another input",
              buffer_text(&cycle), needed->name);
    buffer_free(&cycle);
    return -1;
}

static int add_need(struct recipe_stage *stage, size_t need, struct pt_error *err)
{
    for (size_t i = 0; i < stage->need_count; i++)
        if (stage->needs[i] == need)
            return 0;

    size_t *needs = reallocarray(stage->needs, stage->need_count + 1, sizeof *needs);

    if (!needs)
        return pt_fail(err, "out of memory");

    stage->needs = needs;
    stage->needs[stage->need_count++] = need;
    return 0;
}

static int follow_input(void *context, const struct option_leaf *leaf, struct pt_error *err)
{
    const struct visit *visit = context;
    struct search *search = visit->search;
    const char *name = stage_named_by(leaf);

    if (!name)
        return 0;

    int index = recipe_find_stage(search->recipe, name, err);

    if (index < 0 || check_no_cycle(visit, &search->recipe->stages[index], err) < 0)
        return pt_wrap(err, "%s.%s", visit->stage->name, leaf->path);
    if (place_stage(search, (size_t)index, visit, err) < 0)
        return -1;
    return add_need(visit->stage, search->places[index] - 1, err);
}

/* What the stage that option inherits from has for it; NULL if that is a path, or has nothing. */
static const cJSON *inheritance(const struct recipe *recipe, const struct recipe_stage *heir,
                                const struct option *option)
{
    const char *input = cJSON_GetStringValue(options_find(heir->options, option->inherit_from));
    struct pt_error unused;
    int index = input_is_stage(input) ? recipe_find_stage(recipe, input + 1, &unused) : -1;

    return index < 0 ? NULL : json_member(recipe->stages[index].options, option->key);
}

static int inherit_options(const struct recipe *recipe, struct recipe_stage *stage,
                           struct pt_error *err)
{
    struct option whole = stage_option(recipe->types);

    for (const struct option *option = stage->type->variant.options; option && option->key;
         option++) {
        if (option->inherit_from && !json_member(stage->options, option->key))
            cJSON_AddItemToObject(stage->options, option->key,
                                  cJSON_Duplicate(inheritance(recipe, stage, option), true));
    }

    /* The other stage's table has passed what was inherited, but the heir's has not. */
    cJSON *resolved = options_resolve(&whole, stage->options, stage->name, err);

    if (!resolved)
        return -1;

    cJSON_Delete(stage->options);
    stage->options = resolved;
    return 0;
}

static int place_stage(struct search *search, size_t index, const struct visit *reader,
                       struct pt_error *err)
{
    struct recipe *recipe = search->recipe;
    struct recipe_stage *stage = &recipe->stages[index];
    struct visit visit = {search, stage, reader};

    if (search->places[index])
        return 0;

    /* The first walk completes the stages to inherit from; the second follows what came of it. */
    if (recipe_walk_options(recipe, stage->options, follow_input, &visit, err) < 0 ||
        inherit_options(recipe, stage, err) < 0 ||
        recipe_walk_options(recipe, stage->options, follow_input, &visit, err) < 0)
        return -1;

    search->places[index] = ++search->placed_count;
    return 0;
}

static int move_to_places(struct recipe *recipe, const size_t *places, struct pt_error *err)
{
    struct recipe_stage *ordered = memory_allocate(recipe->stage_count, sizeof *ordered, err);

    if (!ordered)
        return -1;

    for (size_t i = 0; i < recipe->stage_count; i++) {
        size_t *index = lookup_find(&recipe->indices, recipe->stages[i].name);

        *index = places[i] - 1;
        ordered[*index] = recipe->stages[i];
    }

    free(recipe->stages);
    recipe->stages = ordered;
    return 0;
}

int graph_connect(struct recipe *recipe, struct pt_error *err)
{
    struct search search = {
        .recipe = recipe,
        .places = memory_allocate(recipe->stage_count, sizeof *search.places, err),
    };
    int result = search.places ? 0 : -1;

    for (size_t i = 0; result == 0 && i < recipe->stage_count; i++)
        result = place_stage(&search, i, NULL, err);
    if (result == 0)
        result = move_to_places(recipe, search.places, err);

    free(search.places);
    return result;
}
