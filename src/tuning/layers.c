#include "tuning/layers.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/math/matmul.h"
#include "ops/math/packed.h"
#include "ops/nn/activations.h"
#include "ops/nn/attention.h"
#include "ops/nn/norms.h"
#include "ops/vision/conv.h"
#include "ops/vision/pooling.h"
#include "stream/stream.h"

#include <string.h>

/* ---- The kinds. Where one trains, its result stands in for its gradient. */

static const bool all_wanted[] = {true, true, true};

#define LAYER_KIND(name, subject, batched_inputs)                                                  \
    static void run_##name(struct frame *, const struct layer *, const struct view *const *,       \
                           const struct view **);                                                  \
    static const struct layer_kind name = {subject, batched_inputs, run_##name};                   \
    static void run_##name(struct frame *frame, const struct layer *layer __attribute__((unused)), \
                           const struct view *const *inputs, const struct view **results)

LAYER_KIND(product, PRODUCTS, 1) {
    results[0] = inputs[2]
                     ? op_addmm(frame, inputs[2], inputs[0], inputs[1], INTEGER(1), INTEGER(1))
                     : op_matmul(frame, inputs[0], inputs[1]);
    for (int i = 0; i < 2 && layer->trains; i++)
        results[1 + i] =
            op_matmul_gradient(frame, i == 0, results[0], &inputs[i]->layout, inputs[1 - i]);
}

/* The second input's first bytes are the codes. */
LAYER_KIND(packed_product, PRODUCTS, 1) {
    const int *sizes = layer->sizes[1];
    struct view *codes = frame_alias(frame, inputs[1]);
    codes->dtype = AG_UINT8;
    struct packed weight = {FORMAT_NF4, sizes[0], 2 * (int64_t)sizes[1], codes, inputs[2], 64};
    results[0] = op_packed_linear(frame, inputs[0], &weight, NULL);
    if (layer->trains)
        results[1] = op_packed_linear_gradient(frame, results[0], &weight);
}

LAYER_KIND(convolution, CONVOLUTIONS, 1) {
    int stride = layer->stride ? layer->stride : 1, padding = layer->sizes[1][3] / 2;
    struct convolution settings = {2,
                                   {stride, stride},
                                   {padding, padding},
                                   {1, 1},
                                   {0},
                                   layer->sizes[0][1] / layer->sizes[1][1],
                                   false,
                                   layer->permuted & 1};
    results[0] = op_convolution(frame, inputs[0], inputs[1], inputs[2], &settings);
    if (layer->trains)
        op_convolution_gradients(frame, results[0], inputs[0], inputs[1], &settings, all_wanted,
                                 results + 1);
}

LAYER_KIND(attention, ATTENTION, 3) {
    struct attention settings = {inputs[0], inputs[1], inputs[2], .scale = 8,
                                 .causal = layer->trains};
    op_attention(frame, &settings);
    results[0] = settings.result;
    if (layer->trains && !frame_failed(frame))
        op_attention_gradients(frame, &settings, results[0], all_wanted, results + 1);
}

LAYER_KIND(activation, OTHERS, 2) {
    results[0] = OP(frame, mul, op_gelu(frame, inputs[0], true), inputs[1]);
    results[1] = op_gelu_gradient(frame, inputs[1], inputs[0], false);
}

LAYER_KIND(softmax, OTHERS, 2) {
    results[0] = op_softmax(frame, OP(frame, mul, inputs[0], INTEGER(8)), -1, false);
    results[1] = op_softmax_gradient(frame, inputs[1], results[0], -1, false);
    results[2] = op_reduce(frame, REDUCE_ARGMAX, inputs[0], 2);
}

/* A norm's own result would have no gradient, so it gets an activation's. */
LAYER_KIND(layer_norm, OTHERS, 1) {
    struct norm_operands operands = {inputs[0], inputs[1], inputs[2]};
    struct norm_gradients gradients = {{true, true, true}};
    struct moments moments;
    results[0] = op_layer_norm(frame, &operands, 1, 1e-5, &moments);
    if (!frame_failed(frame))
        op_layer_norm_gradients(frame, OP(frame, square, results[0]), &operands, 1, &moments,
                                &gradients);
    memcpy(results + 1, gradients.results, sizeof gradients.results);
}

LAYER_KIND(batch_norm, OTHERS, 1) {
    struct norm_operands operands = {inputs[0], inputs[1], inputs[2]};
    struct norm_gradients gradients = {{true, true, true}};
    struct moments moments;
    results[0] = op_batch_norm(
        frame, &operands, &(struct batch_statistics){.training = true, .epsilon = 1e-5}, &moments);
    if (!frame_failed(frame))
        op_batch_norm_gradients(frame, OP(frame, square, results[0]), &operands, true, &moments,
                                &gradients);
    memcpy(results + 1, gradients.results, sizeof gradients.results);
}

LAYER_KIND(pool, OTHERS, 1) {
    const struct pooling pooling = {WINDOWS_SLIDE, 2, {{3, 2, 1, 1}, {3, 2, 1, 1}}};
    const struct view *positions = NULL;
    results[0] = op_max_pool(frame, inputs[0], &pooling, &positions);
    results[1] = op_average_pool(frame, inputs[0], &pooling);
    for (int i = 0; i < 2; i++)
        results[2 + i] = op_pool_gradient(frame, results[i], i == 0 ? positions : NULL,
                                          &inputs[0]->layout, &pooling);
}

LAYER_KIND(embedding, OTHERS, 0) {
    int rows = layer->sizes[0][0];
    const struct view *counts = op_count_to(frame, inputs[0], AG_INT64, 3 * (int64_t)rows);
    const struct view *tokens =
        OP(frame, unsigned_remainder, OP(frame, mul, counts, counts), INTEGER(rows));
    results[0] = op_index_select(frame, inputs[0], 0, tokens);
    results[1] = op_embedding_gradient(frame, results[0], tokens, rows, -1);
}

/* ---- The lists */

enum { FIRST = 1, SECOND = 2, BOTH = 3 };

const struct layer small_layers[] = {
    {"an activation", &activation, {{37, 520}, {37, 520}}},
    {"a transposing activation", &activation, {{72, 136}, {72, 136}}, FIRST},
    {"softmax", &softmax, {{37, 300}, {37, 300}}},
    {"softmax of long rows", &softmax, {{3, 20011}, {3, 20011}}},
    {"layer norm", &layer_norm, {{70, 768}, {768}, {768}}},
    {"batch norm", &batch_norm, {{4, 24, 14, 14}, {24}, {24}}},
    {"pooling", &pool, {{2, 6, 15, 16}}},
    {"an embedding", &embedding, {{100, 72}}},
    {"a product", &product, {{136, 72}, {72, 88}, {88}}, .trains = true},
    {"a product of transposes", &product, {{40, 139}, {139, 72}}, BOTH},
    {"a product of few rows", &product, {{3, 1096}, {1096, 72}}},
    {"a linear layer of few rows", &product, {{3, 1096}, {1096, 72}}, SECOND},
    {"a packed linear layer", &packed_product, {{40, 128}, {72, 64}, {144}}, .trains = true},
    {"a packed linear layer of one row", &packed_product, {{1, 1024}, {72, 512}, {1152}}},
    {"a packed linear layer of few rows", &packed_product, {{3, 1024}, {72, 512}, {1152}}},
    {"small products", &product, {{300, 3, 4}, {300, 4, 3}}},
    {"a convolution", &convolution, {{2, 16, 9, 10}, {40, 16, 3, 3}, {40}}, .trains = true},
    {"a strided convolution",
     &convolution,
     {{2, 16, 9, 10}, {24, 16, 3, 3}},
     BOTH,
     true,
     .stride = 2},
    {"a pointwise convolution", &convolution, {{2, 24, 8, 8}, {40, 24, 1, 1}}, .trains = true},
    {"a depthwise convolution", &convolution, {{2, 8, 9, 12}, {8, 1, 3, 3}}, .trains = true},
    {"a wide depthwise convolution", &convolution, {{2, 8, 9, 12}, {8, 1, 7, 7}}, FIRST, true},
    {"attention", &attention, {{1, 2, 70, 64}, {1, 1, 70, 64}, {1, 1, 70, 64}}, .trains = true},
    {"attention with wide heads",
     &attention,
     {{1, 1, 40, 128}, {1, 1, 40, 128}, {1, 1, 40, 128}},
     .trains = true},
    {"attention for one query", &attention, {{1, 4, 1, 64}, {1, 2, 600, 64}, {1, 2, 600, 64}}},
    {0}};

const struct layer model_layers[] = {
    {"an activation", &activation, {{512, 3072}, {512, 3072}}, .grows = true},
    {"softmax", &softmax, {{64, 32000}, {64, 32000}}, .grows = true},
    {"layer norm", &layer_norm, {{1024, 768}, {768}, {768}}, .grows = true},
    {"batch norm", &batch_norm, {{4, 128, 56, 56}, {128}, {128}}, .grows = true},
    {"a wide linear layer", &product, {{512, 768}, {768, 3072}, {3072}}, SECOND, true, true},
    {"a deep linear layer", &product, {{256, 4096}, {4096, 2048}}, SECOND, .grows = true},
    {"a small linear layer", &product, {{256, 768}, {768, 768}, {768}}, SECOND, true},
    {"a plain product", &product, {{1024, 1024}, {1024, 1024}}, .grows = true},
    {"a linear layer of 32 rows", &product, {{32, 2048}, {2048, 8192}}, SECOND},
    {"a linear layer of one row", &product, {{1, 2048}, {2048, 8192}}, SECOND},
    {"a packed linear layer of one row", &packed_product, {{1, 4096}, {8192, 2048}, {1 << 19}}},
    {"a convolution", &convolution, {{4, 128, 28, 28}, {128, 128, 3, 3}}, 0, true, true},
    {"a convolution with channels last",
     &convolution,
     {{1, 320, 32, 32}, {320, 320, 3, 3}, {320}},
     BOTH,
     .grows = true},
    {"a pointwise convolution",
     &convolution,
     {{4, 256, 28, 28}, {512, 256, 1, 1}},
     BOTH,
     true,
     true},
    {"a first convolution",
     &convolution,
     {{2, 3, 224, 224}, {64, 3, 7, 7}},
     .grows = true,
     .stride = 2},
    {"a depthwise convolution", &convolution, {{4, 96, 56, 56}, {96, 1, 7, 7}}, FIRST, true, true},
    {"attention",
     &attention,
     {{1, 12, 512, 64}, {1, 12, 512, 64}, {1, 12, 512, 64}},
     0,
     true,
     true},
    {"attention with wide heads",
     &attention,
     {{1, 8, 512, 128}, {1, 2, 512, 128}, {1, 2, 512, 128}},
     0,
     true,
     true},
    {"attention for images",
     &attention,
     {{1, 8, 1024, 40}, {1, 8, 1024, 40}, {1, 8, 1024, 40}},
     .grows = true},
    {"attention for one query",
     &attention,
     {{1, 32, 1, 128}, {1, 8, 2048, 128}, {1, 8, 2048, 128}}},
    {0}};

/* ---- Running one */

/* A generator of our own leaves the device's sequence as it was. */
static void reserve_next(void *position, int64_t count, uint64_t *seed, uint64_t *first) {
    *seed = 1;
    *first = *(uint64_t *)position;
    *(uint64_t *)position += (uint64_t)count;
}

/* Closes the `inner` frame, whose temporaries can then be fused away, and starts its work. */
static struct tensors started(struct frame *frame, struct frame *inner, struct stream *stream,
                              struct tensors tensors) {
    frame_check(frame, inner->status, NULL);
    for (int i = 0; i < MAX_LAYER_RESULTS; i++)
        tensors.items[i] = tensors.items[i] ? frame_share(frame, tensors.items[i]) : NULL;
    frame_close(inner);
    frame_check(frame, stream_flush(stream), NULL);
    return tensors;
}

struct tensors exercise_inputs(struct frame *frame, struct stream *stream,
                               const struct exercise *exercise) {
    const double spread = 0.25; /* which keeps long sums within float16's range */
    const struct layer *layer = exercise->layer;
    const struct generator generator = {stream, reserve_next, &(uint64_t){0}};
    struct tensors inputs = {0};
    struct frame inner;
    frame_open(&inner, layer->name);
    for (int i = 0; i < MAX_LAYER_INPUTS && layer->sizes[i][0]; i++) {
        struct layout shape = {0};
        for (; shape.rank < 4 && layer->sizes[i][shape.rank]; shape.rank++)
            shape.sizes[shape.rank] = layer->sizes[i][shape.rank];
        shape.sizes[0] *= i < layer->kind->batched_inputs ? exercise->batches : 1;
        int last = shape.rank - 1, innermost = !(layer->permuted >> i & 1) ? last : shape.rank == 4;
        int64_t size = shape.sizes[innermost];
        layout_remove_dimension(&shape, innermost);
        layout_insert_dimension(&shape, last, size, 0);
        inputs.items[i] = op_move_dimension(
            &inner, op_uniform(&inner, &generator, exercise->dtype, &shape, -spread, spread), last,
            innermost);
    }
    return started(frame, &inner, stream, inputs);
}

struct tensors exercise_run(struct frame *frame, const struct exercise *exercise,
                            const struct tensors *inputs) {
    struct tensors results = {0};
    if (frame_failed(frame))
        return results;
    struct frame inner;
    frame_open(&inner, exercise->layer->name);
    exercise->layer->kind->run(&inner, exercise->layer, inputs->items, results.items);
    return started(frame, &inner, view_stream(inputs->items[0]), results);
}

struct tensors exercise_results(struct frame *frame, struct stream *stream,
                                const struct exercise *exercise) {
    struct tensors inputs = exercise_inputs(frame, stream, exercise);
    return exercise_run(frame, exercise, &inputs);
}

static const struct view *largest_magnitude(struct frame *frame, const struct view *values) {
    return op_reduce(frame, REDUCE_MAXIMUM, OP(frame, abs, values), EVERY_DIMENSION);
}

bool results_agree(struct frame *frame, ag_dtype dtype, const struct tensors *actual,
                   const struct tensors *expected) {
    /* As a share of the largest value. A gradient has the errors of the result that it came from.
     */
    double tolerance = is_narrow_float(dtype) ? 12.0 / (1 << dtypes[dtype].digits) : 1e-4;
    bool agree = true;
    for (int i = 0; i < MAX_LAYER_RESULTS && agree && !frame_failed(frame); i++) {
        if (!expected->items[i])
            continue;
        struct frame_mark mark = frame_mark(frame);
        const struct view *wanted = op_cast(frame, expected->items[i], AG_FLOAT32);
        const struct view *got = op_cast(
            frame, op_move(frame, actual->items[i], view_stream(expected->items[i])), AG_FLOAT32);
        const struct view *allowed =
            OP(frame, mul, largest_magnitude(frame, wanted), REAL(tolerance));
        const struct view *verdict =
            OP(frame, le, largest_magnitude(frame, OP(frame, sub, got, wanted)), allowed);
        op_to_host(frame, &agree, frame_keep_only(frame, mark, verdict));
    }
    return agree && !frame_failed(frame);
}
