#include "ops/nn/attention.h"

#include "base/arithmetic.h"
#include "ir/attention.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/reordering.h"
#include "ops/indexing/sorting.h"
#include "ops/math/matmul.h"
#include "stream/primitives.h"

#include <math.h>
#include <string.h>

enum { BATCH, HEADS, POSITIONS, WIDTH, RANK };

/* The query's shape, with another size for its last dimension. */
static struct layout for_each_query(const struct attention *attention, int64_t size) {
    struct layout shape = attention->query->layout;
    shape.sizes[WIDTH] = size;
    return shape;
}

bool check_attention_operands(struct frame *frame, const struct attention *attention) {
    const struct view *operands[] = {attention->query, attention->key, attention->value,
                                     attention->bias};
    const int64_t *query = operands[QUERY]->layout.sizes, *key = operands[KEY]->layout.sizes;
    frame_common_stream(frame, operands, LENGTH(operands));
    for (int i = QUERY; i <= VALUE; i++) {
        const struct view *operand = operands[i];
        if (operand->dtype != operands[QUERY]->dtype || dtypes[operand->dtype].type != TYPE_F32)
            frame_reject(frame, "the operands must be all float32, all float16 or all bfloat16");
        if (operand->layout.rank != RANK || view_count(operand) == 0 ||
            operand->layout.sizes[WIDTH] > MAX_HEAD_WIDTH)
            frame_reject(frame,
                         "%s is not [batch, heads, length, width], with a width of %d at most",
                         shape_text(&operand->layout).text, MAX_HEAD_WIDTH);
    }
    if (!frame_failed(frame) &&
        (query[BATCH] != key[BATCH] || query[HEADS] % key[HEADS] || query[WIDTH] != key[WIDTH] ||
         memcmp(key, operands[VALUE]->layout.sizes, WIDTH * sizeof *key) != 0))
        frame_reject(frame, "queries %s, keys %s and values %s do not fit together",
                     shape_text(&operands[QUERY]->layout).text,
                     shape_text(&operands[KEY]->layout).text,
                     shape_text(&operands[VALUE]->layout).text);
    return !frame_failed(frame);
}

static const struct view *pairs_of(struct frame *frame, const struct view *first,
                                   const struct view *second) {
    const struct view *parts[] = {op_unsqueeze(frame, first, -1), op_unsqueeze(frame, second, -1)};
    return op_contiguous(frame, op_concatenate(frame, parts, 2, -1));
}

const struct view *op_attention_spans_of_keys(struct frame *frame,
                                              const struct attention *attention) {
    const struct view *spans = attention->spans;
    int64_t count = attention->key->layout.sizes[POSITIONS];
    const struct view *keys = op_expand(frame, op_count_to(frame, spans, AG_INT32, count),
                                        SIZES(spans->layout.sizes[BATCH], count));
    const struct view *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] =
            op_cast(frame, op_search_sorted(frame, op_select(frame, spans, 2, 1 - i), keys, true),
                    AG_INT32);
    return pairs_of(frame, ends[0], ends[1]);
}

/* The spans in the form that the primitives take, with one for each row of `owner`. */
static const struct view *spans_beside(struct frame *frame, const struct view *spans,
                                       const struct view *owner) {
    struct layout shape = owner->layout;
    shape.sizes[WIDTH] = 2;
    return op_expand(frame, op_unsqueeze(frame, spans, HEADS), &shape);
}

static const struct view *dropout_seeds(struct frame *frame, const struct attention *attention) {
    struct layout queries = for_each_query(attention, 1);
    return op_random_words(frame, attention->generator, &queries);
}

/* A record that holds the inputs with which all three attention primitives start. */
static struct record start_record(struct frame *frame, const struct attention *attention) {
    const struct view *query = attention->query, *bias = attention->bias;
    struct record record = {frame->name,
                            {.dtype = query->dtype,
                             .input_count = VALUE + 1,
                             .features = attention->causal ? ATTENTION_CAUSAL : 0,
                             .splits = 1},
                            {query, attention->key, attention->value}};
    struct operation *operation = &record.operation;
    if (check_attention_operands(frame, attention) && bias) {
        struct layout scores = for_each_query(attention, attention->key->layout.sizes[POSITIONS]);
        operation->features |= ATTENTION_BIASED;
        record.operands[operation->input_count++] = op_expand(
            frame, bias->dtype == query->dtype ? bias : op_cast(frame, bias, AG_FLOAT32), &scores);
    }
    if (attention->dropout > 0 && !frame_failed(frame)) {
        operation->features |= ATTENTION_DROPS;
        record.operands[operation->input_count++] = dropout_seeds(frame, attention);
    }
    if (attention->spans) {
        operation->features |= ATTENTION_SPANNED;
        record.operands[operation->input_count++] = spans_beside(frame, attention->spans, query);
    }
    return record;
}

/* `second` may be NULL. */
static void append(struct frame *frame, struct record record, enum primitive primitive,
                   const struct attention *attention, const struct view *first,
                   const struct view *second) {
    if (frame_failed(frame))
        return;
    const struct view *rest[] = {REAL(attention->scale), REAL(attention->dropout), first, second};
    memcpy(record.operands + record.operation.input_count, rest, sizeof rest);
    record.operation.primitive = primitive;
    record.operation.input_count += 2;
    record.operation.output_count = second ? 2 : 1;
    int64_t work =
        view_count(attention->query) * (1 + attention->key->layout.sizes[POSITIONS] / 32);
    frame_check(frame, stream_append(view_stream(first), &record, work), NULL);
}

/* A new tensor that is laid out like `model`, so that heads which were split off can be joined
 * without a copy. */
static const struct view *empty_like(struct frame *frame, const struct view *model, int64_t width) {
    if (frame_failed(frame))
        return &failed_view;
    struct layout layout = model->layout;
    layout.sizes[WIDTH] = width;
    if (layout_repeats(&model->layout))
        layout_make_contiguous(&layout);
    else
        layout_make_dense_like(&layout, &model->layout);
    return frame_allocate(frame, view_stream(model), model->dtype, &layout);
}

void op_attention(struct frame *frame, struct attention *attention) {
    struct record record = start_record(frame, attention);
    struct layout pairs = for_each_query(attention, 2);
    attention->result = empty_like(frame, attention->query, attention->value->layout.sizes[WIDTH]);
    attention->row_statistics = op_empty(frame, view_stream(attention->query), AG_FLOAT32, &pairs);
    append(frame, record, PRIMITIVE_ATTENTION, attention, attention->row_statistics,
           attention->result);
}

/* For each query, the mean of its attention weights' gradients, weighted by those weights. The
 * gradient of the softmax subtracts this mean. */
static const struct view *mean_weight_gradients(struct frame *frame,
                                                const struct attention *attention,
                                                const struct view *gradient) {
    const struct view *means =
        op_reduce(frame, REDUCE_SUM, OP(frame, mul, op_widen(frame, gradient), attention->result),
                  1u << WIDTH);
    if (!attention->logsumexp_gradient)
        return means;
    const struct view *of_logsumexp = op_unsqueeze(frame, attention->logsumexp_gradient, -1);
    return OP_AS(frame, AG_FLOAT32, sub, means, op_expand(frame, of_logsumexp, &means->layout));
}

void op_attention_gradients(struct frame *frame, const struct attention *attention,
                            const struct view *gradient, const bool wanted[3],
                            const struct view *results[3]) {
    struct record record = start_record(frame, attention);
    struct layout shape = for_each_query(attention, attention->value->layout.sizes[WIDTH]);
    struct layout pairs = for_each_query(attention, 2);
    if (!layout_same_shape(&gradient->layout, &shape) ||
        !layout_same_shape(&attention->result->layout, &shape) ||
        !layout_same_shape(&attention->row_statistics->layout, &pairs) ||
        attention->row_statistics->dtype != AG_FLOAT32) {
        frame_reject(frame, "a gradient of shape %s does not fit what attention gave",
                     shape_text(&gradient->layout).text);
        return;
    }
    const struct view **next = record.operands + record.operation.input_count;
    next[0] = op_cast(frame, gradient, attention->query->dtype);
    next[1] = mean_weight_gradients(frame, attention, gradient);
    next[2] = op_contiguous(frame, attention->row_statistics);
    record.operation.input_count += 3;

    const struct view *gradients[3];
    for (int i = QUERY; i <= VALUE; i++) {
        bool made = i == QUERY ? wanted[QUERY] : wanted[KEY] || wanted[VALUE];
        const struct view *input = record.operands[i];
        gradients[i] = made ? empty_like(frame, input, input->layout.sizes[WIDTH]) : NULL;
        results[i] = wanted[i] ? gradients[i] : NULL;
    }
    if (gradients[QUERY])
        append(frame, record, PRIMITIVE_ATTENTION_QUERY_GRADIENT, attention, gradients[QUERY],
               NULL);
    if (!gradients[KEY])
        return;
    if (attention->spans)
        next[-1] =
            spans_beside(frame, op_attention_spans_of_keys(frame, attention), attention->key);
    append(frame, record, PRIMITIVE_ATTENTION_KEY_GRADIENTS, attention, gradients[KEY],
           gradients[VALUE]);
}

/* Each of the queries' rows times each row of the head that they share. */
static const struct view *row_products(struct frame *frame, const struct view *own,
                                       const struct view *shared) {
    own = op_split_dimension(frame, own, HEADS,
                             own->layout.sizes[HEADS] / shared->layout.sizes[HEADS]);
    shared = op_transpose(frame, op_unsqueeze(frame, shared, HEADS + 1), -2, -1);
    return op_merge_dimensions(frame, op_wide_matmul(frame, own, shared), HEADS, 2);
}

static const struct view *weights_of(struct frame *frame, const struct attention *attention,
                                     const struct view *keys) {
    const struct view *scores =
        OP_AS(frame, AG_FLOAT32, add_scaled, attention->bias,
              row_products(frame, attention->query, attention->key), REAL(attention->scale));
    const struct view *highest = op_narrow(frame, attention->row_statistics, WIDTH, 0, 1);
    const struct view *weights = OP(frame, mul, OP(frame, exp, OP(frame, sub, scores, highest)),
                                    op_narrow(frame, attention->row_statistics, WIDTH, 1, 1));
    if (attention->causal) {
        const struct view *queries =
            op_count_to(frame, keys, AG_INT32, attention->query->layout.sizes[POSITIONS]);
        return OP(frame, where, OP(frame, le, keys, op_unsqueeze(frame, queries, 1)), weights,
                  REAL(0));
    }
    if (!attention->spans)
        return weights;
    const struct view *spans = op_unsqueeze(frame, attention->spans, HEADS);
    const struct view *is_seen =
        OP(frame, logical_and, OP(frame, ge, keys, op_narrow(frame, spans, WIDTH, 0, 1)),
           OP(frame, lt, keys, op_narrow(frame, spans, WIDTH, 1, 1)));
    return OP(frame, where, is_seen, weights, REAL(0));
}

const struct view *op_attention_bias_gradient(struct frame *frame,
                                              const struct attention *attention,
                                              const struct view *gradient) {
    if (!check_attention_operands(frame, attention))
        return &failed_view;
    const struct view *keys =
        op_count_to(frame, attention->key, AG_INT32, attention->key->layout.sizes[POSITIONS]);
    const struct view *weight_gradients =
        row_products(frame, op_cast(frame, gradient, attention->value->dtype), attention->value);
    if (attention->dropout > 0) {
        union {
            float real;
            int32_t bits;
        } dropout = {(float)attention->dropout};
        weight_gradients = OP(frame, mul, weight_gradients,
                              OP(frame, attention_share, dropout_seeds(frame, attention), keys,
                                 INTEGER(dropout.bits)));
    }
    return OP_AS(
        frame, attention->bias->dtype, mul, weights_of(frame, attention, keys),
        OP(frame, sub, weight_gradients, mean_weight_gradients(frame, attention, gradient)));
}

const struct view *op_attention_logsumexp(struct frame *frame, const struct attention *attention) {
    const struct view *inverse = op_select(frame, attention->row_statistics, WIDTH, 1);
    return OP(frame, where, OP(frame, eq, inverse, REAL(0)), REAL(-INFINITY),
              OP(frame, sub, op_select(frame, attention->row_statistics, WIDTH, 0),
                 OP(frame, log, inverse)));
}

void op_attention_restore(struct frame *frame, struct attention *attention,
                          const struct view *logsumexp) {
    const struct view *sees = OP(frame, ne, logsumexp, REAL(-INFINITY));
    attention->row_statistics = pairs_of(frame, OP(frame, where, sees, logsumexp, REAL(0)),
                                         op_cast(frame, sees, logsumexp->dtype));
}
