/* Convolution as products with patches: each output pixel has a row of all that its window sees,
 * tap after tap. Patches exist only a tile at a time, in a thread's cache. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"
#include "worker/engine/cpu/kernels/vector.h"

#define TILE_ROWS 256
#define TILE_DEPTH 384

/* The weights' gradient is a long sum over the rows, which is cut until there are this many. */
#define ENOUGH_TASKS 16

struct plan {
    const struct convolution *convolution;
    const struct convolution_gradients *gradients; /* NULL in the forward pass */
    int64_t taps;
    int64_t rows;  /* of the patches, and of the output */
    int64_t depth; /* of a patch */
    int64_t piece_depth;
    int64_t pieces; /* tiles across the depth */
    int64_t parts;  /* of the rows, each with its own tasks */
    float *weights; /* [out_channels, depth] in the patches' order, or a gradient for each part */
};

struct tile {
    struct span rows;
    struct span depth;
    float *patches; /* [rows, depth] */
};

static struct plan start_plan(const struct convolution *convolution,
                              const struct convolution_gradients *gradients)
{
    struct plan plan = {convolution, gradients, .taps = stencil_taps(convolution->stencil)};

    plan.rows = convolution->images * stencil_out_pixels(convolution->stencil);
    plan.depth = plan.taps * convolution->in_channels;
    plan.piece_depth = even_block_size(plan.depth, TILE_DEPTH, SGEMM_COLUMNS);
    plan.pieces = larger(divide_up(plan.depth, plan.piece_depth), 1);
    return plan;
}

static int64_t count_tiles(int64_t rows)
{
    return divide_up(rows, TILE_ROWS);
}

static struct tile tile_at(const struct plan *plan, struct span rows, int64_t index, int64_t piece,
                           struct cpu_thread *thread)
{
    struct tile tile = {span_share(rows.count, count_tiles(rows.count), index),
                        span_block(plan->depth, plan->piece_depth, piece), thread->scratch.floats};

    tile.rows.first += rows.first;
    return tile;
}

static void run_tiles(struct device *device, int64_t tasks, cpu_task *task, const struct plan *plan)
{
    cpu_run(device, tasks, task, plan, (int64_t)TILE_ROWS * TILE_DEPTH);
}

/* One line of a window lies in one piece, in the image as in the patch. */
struct run {
    int64_t in_image;
    int64_t in_patch; /* from the start of the tile's row */
    int64_t count;    /* not above 0 where the line is in the padding, or outside the tile */
};

static inline struct run find_run(const struct convolution *convolution, struct corner corner,
                                  int64_t line, struct span depth)
{
    struct stencil stencil = convolution->stencil;
    int64_t channels = convolution->in_channels;
    int64_t y = corner.y + line;
    int64_t start = line * stencil.size * channels;
    int64_t first = start + larger(-corner.x, 0) * channels;
    int64_t end = start + smaller(stencil.size, stencil.width - corner.x) * channels;
    int64_t pixel = (corner.image * stencil.height + y) * stencil.width + corner.x;

    if (y < 0 || y >= stencil.height)
        return (struct run){0};

    first = larger(first, depth.first);
    end = smaller(end, depth.first + depth.count);
    return (struct run){pixel * channels + first - start, first - depth.first, end - first};
}

/* The same as stencil_corner for the next row, without its divisions. */
static inline struct corner next_corner(struct stencil stencil, struct corner corner)
{
    int64_t margin = stencil.padding - stencil.size;

    corner.x += stencil.stride;
    if (corner.x <= stencil.width + margin)
        return corner;
    if (corner.y + stencil.stride <= stencil.height + margin)
        return (struct corner){corner.image, corner.y + stencil.stride, -stencil.padding};
    return (struct corner){corner.image + 1, -stencil.padding, -stencil.padding};
}

/* The lines of a window that have elements in some of a patch's depth. */
static struct span lines_within(const struct convolution *convolution, struct span depth)
{
    int64_t length = larger(convolution->stencil.size * convolution->in_channels, 1);
    int64_t first = depth.first / length;

    return (struct span){first, divide_up(depth.first + depth.count, length) - first};
}

static void unfold(struct convolution convolution, struct tile tile)
{
    struct span lines = lines_within(&convolution, tile.depth);
    struct corner corner = stencil_corner(convolution.stencil, tile.rows.first);

    for (int64_t row = 0; row < tile.rows.count; row++) {
        float *patch = tile.patches + row * tile.depth.count;
        int64_t filled = 0;

        for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
            struct run run = find_run(&convolution, corner, line, tile.depth);

            if (run.count <= 0)
                continue;
            if (run.in_patch > filled)
                memset(patch + filled, 0, float_bytes(run.in_patch - filled));
            vector_copy(patch + run.in_patch, floats_at(convolution.in, run.in_image), run.count);
            filled = run.in_patch + run.count;
        }
        if (filled < tile.depth.count)
            memset(patch + filled, 0, float_bytes(tile.depth.count - filled));
        corner = next_corner(convolution.stencil, corner);
    }
}

/* Adds each element of the patches to the one that it was a copy of. */
static void fold(struct convolution convolution, struct tile tile, float *images)
{
    struct span lines = lines_within(&convolution, tile.depth);
    struct corner corner = stencil_corner(convolution.stencil, tile.rows.first);

    for (int64_t row = 0; row < tile.rows.count; row++) {
        const float *patch = tile.patches + row * tile.depth.count;

        for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
            struct run run = find_run(&convolution, corner, line, tile.depth);

            if (run.count > 0)
                add_to(images + run.in_image, patch + run.in_patch, run.count);
        }
        corner = next_corner(convolution.stencil, corner);
    }
}

static void order_filter(const void *arguments, int64_t filter, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    int64_t channels = plan->convolution->in_channels;
    struct region stored = {floats_at(plan->convolution->weights, filter * plan->depth), channels,
                            plan->taps, plan->taps};

    (void)thread;
    IN_SET(transpose_region)(plan->weights + filter * plan->depth, channels, stored);
}

static void order_weights(struct device *device, struct plan *plan)
{
    int64_t filters = plan->convolution->out_channels;

    plan->weights = cpu_partials(device, filters * plan->depth);
    cpu_run(device, filters, order_filter, plan, 0);
}

static void convolve_tile(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    int64_t filters = plan->convolution->out_channels;

    for (int64_t piece = 0; piece < plan->pieces; piece++) {
        struct tile tile = tile_at(plan, (struct span){0, plan->rows}, index, piece, thread);
        struct sgemm product = {
            .rows = tile.rows.count,
            .columns = filters,
            .depth = tile.depth.count,
            .left = {tile.patches, tile.depth.count, false},
            .right = {plan->weights + tile.depth.first, plan->depth, true},
            .scale = 1,
            .accumulate = piece > 0,
            .out = floats_at(plan->convolution->out, tile.rows.first * filters),
            .out_stride = filters,
        };

        unfold(*plan->convolution, tile);
        cpu_sgemm(thread, &product);
    }
}

static void forward(struct device *device, const struct convolution *convolution)
{
    struct plan plan = start_plan(convolution, NULL);

    order_weights(device, &plan);
    run_tiles(device, count_tiles(plan.rows), convolve_tile, &plan);
}

static void pass_tile_back(const struct plan *plan, struct tile tile, struct cpu_thread *thread)
{
    int64_t filters = plan->convolution->out_channels;
    struct sgemm product = {
        .rows = tile.rows.count,
        .columns = tile.depth.count,
        .depth = filters,
        .left = {floats_at(plan->gradients->out, tile.rows.first * filters), filters, false},
        .right = {plan->weights + tile.depth.first, plan->depth, false},
        .scale = 1,
        .out = tile.patches,
        .out_stride = tile.depth.count,
    };

    cpu_sgemm(thread, &product);
    fold(*plan->convolution, tile, plan->gradients->in);
}

/* Windows overlap, so a task has whole images to itself. */
static void pass_images_back(const void *arguments, int64_t part, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    const struct convolution *convolution = plan->convolution;
    struct span images = span_share(convolution->images, plan->parts, part);
    int64_t in_floats = stencil_in_pixels(convolution->stencil) * convolution->in_channels;
    int64_t out_pixels = stencil_out_pixels(convolution->stencil);
    struct span rows = {images.first * out_pixels, images.count * out_pixels};

    memset(floats_at(plan->gradients->in, images.first * in_floats), 0,
           float_bytes(images.count * in_floats));
    for (int64_t index = 0; index < count_tiles(rows.count); index++)
        for (int64_t piece = 0; piece < plan->pieces; piece++)
            pass_tile_back(plan, tile_at(plan, rows, index, piece, thread), thread);
}

static void find_input_gradient(struct device *device, struct plan plan)
{
    plan.parts = smaller(count_tiles(plan.rows), plan.convolution->images);
    order_weights(device, &plan);
    run_tiles(device, plan.parts, pass_images_back, &plan);
}

/* One piece of every filter's gradient, over one part of the rows. */
static void sum_piece(const void *arguments, int64_t task, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    int64_t filters = plan->convolution->out_channels;
    int64_t part = task / plan->pieces;
    struct span rows = span_share(plan->rows, plan->parts, part);

    for (int64_t index = 0; index < count_tiles(rows.count); index++) {
        struct tile tile = tile_at(plan, rows, index, task % plan->pieces, thread);
        struct sgemm product = {
            .rows = filters,
            .columns = tile.depth.count,
            .depth = tile.rows.count,
            .left = {floats_at(plan->gradients->out, tile.rows.first * filters), filters, true},
            .right = {tile.patches, tile.depth.count, false},
            .scale = 1,
            .accumulate = index > 0,
            .out = plan->weights + part * filters * plan->depth + tile.depth.first,
            .out_stride = plan->depth,
        };

        unfold(*plan->convolution, tile);
        cpu_sgemm(thread, &product);
    }
}

static void add_filter_gradient(const void *arguments, int64_t filter, struct cpu_thread *thread)
{
    const struct plan *plan = arguments;
    int64_t channels = plan->convolution->in_channels;
    int64_t part_floats = plan->convolution->out_channels * plan->depth;
    float *sum = plan->weights + filter * plan->depth;
    struct region by_tap = {sum, plan->taps, channels, channels};

    for (int64_t part = 1; part < plan->parts; part++)
        add_to(sum, sum + part * part_floats, plan->depth);

    IN_SET(transpose_region)(thread->scratch.floats, plan->taps, by_tap);
    add_to(plan->gradients->weights + filter * plan->depth, thread->scratch.floats, plan->depth);
}

static void add_weight_gradient(struct device *device, struct plan plan)
{
    int64_t filters = plan.convolution->out_channels;

    plan.parts = smaller(count_tiles(plan.rows), divide_up(ENOUGH_TASKS, plan.pieces));
    plan.weights = cpu_partials(device, plan.parts * filters * plan.depth);
    run_tiles(device, plan.parts * plan.pieces, sum_piece, &plan);
    cpu_run(device, filters, add_filter_gradient, &plan, plan.depth);
}

static void backward(struct device *device, const struct convolution *convolution,
                     const struct convolution_gradients *gradients)
{
    struct plan plan = start_plan(convolution, gradients);

    if (plan.rows == 0)
        return;

    if (gradients->weights != NULL)
        add_weight_gradient(device, plan);
    if (gradients->in != NULL)
        find_input_gradient(device, plan);
}

void IN_SET(install_convolution)(struct kernels *table)
{
    table->convolution = forward;
    table->convolution_backward = backward;
}
