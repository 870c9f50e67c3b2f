/* Data from the host, as an activation. */
#include "worker/engine/operations.h"

/* Only the device knows how to round to each of its formats. */
static void upload_rounded(struct graph *graph, struct tensor *out, const float *values)
{
    int64_t count = tensor_elements(out);
    const float *wide = graph_upload(graph, values, float_bytes(count));
    struct conversion conversion = {count, wide, FORMAT_FP32, out->values, out->format, false};

    if (graph->failed)
        return;

    graph->kernels->convert(graph->device, &conversion);
    graph_give_back(graph, wide);
}

struct tensor *constant(struct graph *graph, const struct packing *packing, const float *values,
                        int64_t rows, int64_t columns)
{
    struct tensor like = {
        .rows = rows,
        .columns = columns,
        .format = graph->format,
        .is_constant = true,
        .packing = packing,
    };

    /* It never runs back. As a node it can be used up, and folded away with a block. */
    struct node *node = graph_record(graph, sizeof *node, NULL, like);

    if (graph->failed)
        return graph_nothing(graph);

    if (like.format == FORMAT_FP32)
        graph->kernels->upload(graph->device, node->out.values, values, tensor_bytes(&like));
    else
        upload_rounded(graph, &node->out, values);
    return graph->failed ? graph_nothing(graph) : &node->out;
}
