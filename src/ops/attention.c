#include "ops/attention.h"

#include "base/arithmetic.h"
#include "ir/attention.h"
#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/primitives.h"

#include <string.h>

enum { BATCH, HEADS, POSITIONS, WIDTH, RANK };

/* The query's shape, with another last size. */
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

/* With the inputs that all three primitives start with. */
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
        struct layout queries = for_each_query(attention, 1);
        operation->features |= ATTENTION_DROPS;
        record.operands[operation->input_count++] =
            op_random_words(frame, attention->generator, &queries);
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

/* Laid out like `model`, so that heads which were split off can be joined without a copy. */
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
    attention->statistics = op_empty(frame, view_stream(attention->query), AG_FLOAT32, &pairs);
    append(frame, record, PRIMITIVE_ATTENTION, attention, attention->statistics, attention->result);
}

void op_attention_gradients(struct frame *frame, const struct attention *attention,
                            const struct view *gradient, const bool wanted[3],
                            const struct view *results[3]) {
    struct record record = start_record(frame, attention);
    struct layout shape = for_each_query(attention, attention->value->layout.sizes[WIDTH]);
    struct layout pairs = for_each_query(attention, 2);
    if (!layout_same_shape(&gradient->layout, &shape) ||
        !layout_same_shape(&attention->result->layout, &shape) ||
        !layout_same_shape(&attention->statistics->layout, &pairs) ||
        attention->statistics->dtype != AG_FLOAT32) {
        frame_reject(frame, "a gradient of shape %s does not fit what attention gave",
                     shape_text(&gradient->layout).text);
        return;
    }
    const struct view **next = record.operands + record.operation.input_count;
    next[0] = op_cast(frame, gradient, attention->query->dtype);
    next[1] = op_reduce(frame, REDUCE_SUM,
                        OP(frame, mul, op_widen(frame, gradient), attention->result), 1u << WIDTH);
    next[2] = op_contiguous(frame, attention->statistics);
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
    if (gradients[KEY])
        append(frame, record, PRIMITIVE_ATTENTION_KEY_GRADIENTS, attention, gradients[KEY],
               gradients[VALUE]);
}
