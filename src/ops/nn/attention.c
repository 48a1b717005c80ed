#include "ops/nn/attention_parts.h"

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

bool check_attention_operands(struct frame *frame, const struct attention *attention) {
    const struct view *operands[] = {attention->query, attention->key, attention->value,
                                     attention->bias};
    const int64_t *query = operands[QUERY]->layout.sizes, *key = operands[KEY]->layout.sizes;
    frame_common_stream(frame, operands, LENGTH(operands));
    for (int i = QUERY; i <= VALUE; i++) {
        const struct view *operand = operands[i];
        if (operand->dtype != operands[QUERY]->dtype || dtypes[operand->dtype].type != TYPE_F32)
            frame_reject(frame, "the operands must be all float32, all float16 or all bfloat16");
        if (operand->layout.rank != ATTENTION_RANK || view_count(operand) == 0)
            frame_reject(frame, "%s is not [batch, heads, length, width]",
                         shape_text(&operand->layout).text);
    }
    if (!frame_failed(frame) &&
        (query[DIMENSION_BATCH] != key[DIMENSION_BATCH] ||
         query[DIMENSION_HEADS] % key[DIMENSION_HEADS] ||
         query[DIMENSION_WIDTH] != key[DIMENSION_WIDTH] ||
         memcmp(key, operands[VALUE]->layout.sizes, DIMENSION_WIDTH * sizeof *key) != 0))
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
    int64_t count = attention->key->layout.sizes[DIMENSION_ROWS];
    const struct view *keys = op_expand(frame, op_count_to(frame, spans, AG_INT32, count),
                                        SIZES(spans->layout.sizes[DIMENSION_BATCH], count));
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
    shape.sizes[DIMENSION_WIDTH] = 2;
    return op_expand(frame, op_unsqueeze(frame, spans, DIMENSION_HEADS), &shape);
}

const struct view *attention_seeds(struct frame *frame, const struct attention *attention) {
    struct layout queries = for_each_query(attention, 1);
    return attention->dropout > 0 ? op_random_words(frame, attention->dropout_key, &queries) : NULL;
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
    if (bias) {
        struct layout scores =
            for_each_query(attention, attention->key->layout.sizes[DIMENSION_ROWS]);
        operation->features |= ATTENTION_BIASED;
        record.operands[operation->input_count++] = op_expand(
            frame, bias->dtype == query->dtype ? bias : op_cast(frame, bias, AG_FLOAT32), &scores);
    }
    if (attention->dropout > 0 && !frame_failed(frame)) {
        operation->features |= ATTENTION_DROPS;
        record.operands[operation->input_count++] = attention_seeds(frame, attention);
    }
    if (attention->spans) {
        operation->features |= ATTENTION_SPANNED;
        record.operands[operation->input_count++] = spans_beside(frame, attention->spans, query);
    }
    return record;
}

/* The outputs after the first may be NULL. */
static void append(struct frame *frame, struct record record, enum primitive primitive,
                   const struct attention *attention, const struct view *const outputs[3]) {
    if (frame_failed(frame))
        return;
    const struct view **rest = record.operands + record.operation.input_count;
    rest[ATTENTION_SCALE] = REAL(attention->scale);
    rest[ATTENTION_DROPOUT] = REAL(attention->dropout);
    record.operation.primitive = primitive;
    record.operation.input_count += 2;
    for (int i = 0; i < 3 && (i == 0 || outputs[i]); i++)
        rest[2 + record.operation.output_count++] = outputs[i];
    int64_t work = view_count(record.operands[QUERY]) *
                   (1 + attention->key->layout.sizes[DIMENSION_ROWS] / 32);
    frame_check(frame, stream_append(view_stream(outputs[0]), &record, work), NULL);
}

/* A new tensor that is laid out like `model`, so that heads which were split off can be joined
 * without a copy. */
static const struct view *empty_like(struct frame *frame, const struct view *model, int64_t width) {
    if (frame_failed(frame))
        return &failed_view;
    struct layout layout = model->layout;
    layout.sizes[DIMENSION_WIDTH] = width;
    if (layout_repeats(&model->layout))
        layout_make_contiguous(&layout);
    else
        layout_make_dense_like(&layout, &model->layout);
    return frame_allocate(frame, view_stream(model), model->dtype, &layout);
}

static bool is_too_wide(const struct attention *attention, int widest) {
    return larger(attention->query->layout.sizes[DIMENSION_WIDTH],
                  attention->value->layout.sizes[DIMENSION_WIDTH]) >
           smaller(widest, MAX_HEAD_WIDTH);
}

/* False if the vendor's library does not want it. */
static bool append_for_library(struct frame *frame, struct record record,
                               const struct attention *attention,
                               const struct view *const outputs[2]) {
    struct stream *stream = view_stream(attention->query);
    struct layout planes = outputs[0]->layout;
    planes.sizes[DIMENSION_WIDTH] = 1;
    layout_make_contiguous(&planes);
    planes.strides[DIMENSION_WIDTH] = layout_count(&planes);
    planes.sizes[DIMENSION_WIDTH] = 2;
    if (!library_claims(
            stream, &record.operation,
            (struct layout[]){record.operands[QUERY]->layout, record.operands[KEY]->layout,
                              record.operands[VALUE]->layout, planes, outputs[1]->layout}))
        return false;
    const struct view *statistics = frame_allocate(frame, stream, AG_FLOAT32, &planes);
    record.operation.features |= CLAIMED;
    record.operation.splits = 1;
    append(frame, record, PRIMITIVE_ATTENTION, attention,
           (const struct view *[3]){statistics, outputs[1]});
    op_copy_into(frame, outputs[0], statistics);
    return true;
}

/* Where the queries are too few to occupy the device, it splits the keys among its workgroups. In
 * generating text the keys grow until it does, so that takes the same kernel from the start. */
static void append_forward(struct frame *frame, struct record record,
                           const struct attention *attention, const struct view *const outputs[2]) {
    record.operation.primitive = PRIMITIVE_ATTENTION;
    if (frame_failed(frame))
        return;
    if (stream_backend(view_stream(attention->query))->capabilities & CAN(LIBRARY) &&
        append_for_library(frame, record, attention, outputs))
        return;
    record.operation.splits = count_splits(&record);
    const struct view *partials = NULL;
    if (record.operation.splits > 1 || attention->query->layout.sizes[DIMENSION_ROWS] <=
                                           view_profile(attention->query)->attention_few_queries) {
        struct layout shape = outputs[1]->layout;
        shape.sizes[DIMENSION_ROWS] *= record.operation.splits;
        shape.sizes[DIMENSION_WIDTH] += 2;
        partials = op_empty(frame, view_stream(outputs[1]), AG_FLOAT32, &shape);
        record.operation.features |= ATTENTION_MAY_SPLIT;
    }
    append(frame, record, PRIMITIVE_ATTENTION, attention,
           (const struct view *[3]){outputs[0], outputs[1], partials});
}

/* [batch, heads, queries, ...] as [batch, shared heads, queries, heads that share one, ...] */
static const struct view *by_shared_head(struct frame *frame, const struct view *rows,
                                         int64_t sharing) {
    return op_transpose(frame, op_split_dimension(frame, rows, DIMENSION_HEADS, sharing), 2, 3);
}

/* With few queries, the heads that share their keys become rows of one head, so that a workgroup
 * reads those keys once for all of them. */
static void append_folded(struct frame *frame, struct record record,
                          const struct attention *attention, int64_t sharing) {
    const struct view *outputs[] = {attention->row_statistics, attention->result}, *folded[2];
    bool is_single =
        attention->query->layout.sizes[DIMENSION_ROWS] == 1; /* and then all are views */
    for (int i = 0; i < record.operation.input_count; i++)
        if (i != KEY && i != VALUE)
            record.operands[i] = op_merge_dimensions(
                frame, by_shared_head(frame, record.operands[i], sharing), 2, 2);
    for (int i = 0; i < 2; i++) {
        outputs[i] = by_shared_head(frame, outputs[i], sharing);
        folded[i] = is_single ? outputs[i]
                              : op_empty(frame, view_stream(attention->query), outputs[i]->dtype,
                                         &outputs[i]->layout);
    }
    append_forward(frame, record, attention,
                   (const struct view *[]){op_merge_dimensions(frame, folded[0], 2, 2),
                                           op_merge_dimensions(frame, folded[1], 2, 2)});
    for (int i = 0; i < 2 && !is_single; i++)
        op_copy_into(frame, outputs[i], folded[i]);
}

/* The kernels find the highest product before they scale it, so the sign goes into the queries. */
static struct attention with_positive_scale(struct frame *frame,
                                            const struct attention *attention) {
    struct attention positive = *attention;
    float scale = (float)attention->scale;
    if (scale <= 0) {
        positive.query = OP(frame, mul, attention->query, REAL(scale < 0 ? -1 : 0));
        positive.scale = scale < 0 ? -attention->scale : 1;
    }
    return positive;
}

void op_attention(struct frame *frame, struct attention *attention) {
    attention->result = attention->row_statistics = &failed_view;
    if (!check_attention_operands(frame, attention))
        return;
    const int64_t *sizes = attention->query->layout.sizes;
    int64_t sharing = sizes[DIMENSION_HEADS] / attention->key->layout.sizes[DIMENSION_HEADS];
    struct layout pairs = for_each_query(attention, 2);
    attention->result =
        empty_like(frame, attention->query, attention->value->layout.sizes[DIMENSION_WIDTH]);
    attention->row_statistics = op_empty(frame, view_stream(attention->query), AG_FLOAT32, &pairs);
    if (frame_failed(frame))
        return;
    struct attention positive = with_positive_scale(frame, attention);
    attention = &positive;
    if (frame_failed(frame))
        return;
    if (is_too_wide(attention, MAX_HEAD_WIDTH))
        attend_by_products(frame, attention);
    else if (sharing > 1 && !attention->causal &&
             sharing * sizes[DIMENSION_ROWS] <=
                 view_profile(attention->query)->attention_folded_rows)
        append_folded(frame, start_record(frame, attention), attention, sharing);
    else
        append_forward(frame, start_record(frame, attention), attention,
                       (const struct view *[]){attention->row_statistics, attention->result});
}

const struct view *attention_mean_gradients(struct frame *frame, const struct attention *attention,
                                            const struct view *gradient) {
    const struct view *means =
        op_reduce(frame, REDUCE_SUM, OP(frame, mul, op_widen(frame, gradient), attention->result),
                  1u << DIMENSION_WIDTH);
    if (!attention->logsumexp_gradient)
        return means;
    const struct view *of_logsumexp = op_unsqueeze(frame, attention->logsumexp_gradient, -1);
    return OP_AS(frame, AG_FLOAT32, sub, means, op_expand(frame, of_logsumexp, &means->layout));
}

/* How many of the batch may have their scores' gradients in memory at once, or 0 where the queries'
 * own kernel is quicker. */
static int64_t images_with_kept_scores(const struct attention *attention) {
    const struct backend *backend = stream_backend(view_stream(attention->query));
    const int64_t *sizes = attention->query->layout.sizes;
    if (attention->causal || attention->spans ||
        backend_has_matrix_units(backend, attention->query->dtype) ||
        sizes[DIMENSION_WIDTH] < backend->profile.attention_kept_scores_width)
        return 0;
    return backend->profile.attention_stored_scores / sizes[DIMENSION_HEADS] /
           sizes[DIMENSION_ROWS] / attention->key->layout.sizes[DIMENSION_ROWS];
}

/* The queries' kernel would make the scores and their gradients again. With those kept, one product
 * does in place of its three. */
static void append_with_kept_scores(struct frame *frame, struct record record,
                                    const struct attention *attention,
                                    const struct view *const results[3], int64_t first,
                                    int64_t count) {
    const struct view *parts[3];
    for (int i = 0; i < record.operation.input_count; i++)
        record.operands[i] = op_narrow(frame, record.operands[i], DIMENSION_BATCH, first, count);
    for (int i = QUERY; i <= VALUE; i++)
        parts[i] = op_narrow(frame, results[i], DIMENSION_BATCH, first, count);
    const int64_t *queries = parts[QUERY]->layout.sizes, *keys = attention->key->layout.sizes;
    const struct view *scores = op_empty(frame, view_stream(results[KEY]), AG_FLOAT32,
                                         SIZES(queries[DIMENSION_BATCH], queries[DIMENSION_HEADS],
                                               keys[DIMENSION_ROWS], queries[DIMENSION_ROWS]));
    record.operation.features |= ATTENTION_KEEPS_SCORES;
    append(frame, record, PRIMITIVE_ATTENTION_KEY_GRADIENTS, attention,
           (const struct view *[]){parts[KEY], parts[VALUE], scores});
    int64_t sharing = queries[DIMENSION_HEADS] / keys[DIMENSION_HEADS];
    op_copy_into(
        frame, op_split_dimension(frame, parts[QUERY], DIMENSION_HEADS, sharing),
        op_matmul(frame,
                  op_split_dimension(frame,
                                     op_transpose(frame, scores, DIMENSION_ROWS, DIMENSION_WIDTH),
                                     DIMENSION_HEADS, sharing),
                  op_unsqueeze(frame, op_widen(frame, record.operands[KEY]), DIMENSION_ROWS)));
}

static void append_gradients(struct frame *frame, const struct attention *attention,
                             const struct view *gradient, const struct view *const results[3]) {
    struct record record = start_record(frame, attention);
    const struct view **next = record.operands + record.operation.input_count;
    next[0] = op_cast(frame, gradient, attention->query->dtype);
    next[1] = attention_mean_gradients(frame, attention, gradient);
    next[2] = op_contiguous(frame, attention->row_statistics);
    record.operation.input_count += 3;
    int64_t at_once = results[QUERY] && results[KEY] ? images_with_kept_scores(attention) : 0;
    int64_t batch = attention->query->layout.sizes[DIMENSION_BATCH];
    if (at_once > 0) {
        at_once = divide_up(batch, divide_up(batch, at_once));
        for (int64_t first = 0; first < batch && !frame_failed(frame); first += at_once) {
            struct frame step;
            frame_open(&step, frame->name);
            append_with_kept_scores(&step, record, attention, results, first, at_once);
            frame_close_within(frame, &step);
        }
        return;
    }
    if (results[QUERY])
        append(frame, record, PRIMITIVE_ATTENTION_QUERY_GRADIENT, attention,
               (const struct view *[3]){results[QUERY]});
    if (!results[KEY])
        return;
    if (attention->spans)
        next[-1] =
            spans_beside(frame, op_attention_spans_of_keys(frame, attention), attention->key);
    append(frame, record, PRIMITIVE_ATTENTION_KEY_GRADIENTS, attention,
           (const struct view *[3]){results[KEY], results[VALUE]});
}

void op_attention_gradients(struct frame *frame, const struct attention *attention,
                            const struct view *gradient, const bool wanted[3],
                            const struct view *results[3]) {
    for (int i = QUERY; i <= VALUE; i++)
        results[i] = wanted[i] ? &failed_view : NULL;
    if (!check_attention_operands(frame, attention))
        return;
    struct layout shape =
        for_each_query(attention, attention->value->layout.sizes[DIMENSION_WIDTH]);
    struct layout pairs = for_each_query(attention, 2);
    if (!layout_same_shape(&gradient->layout, &shape) ||
        !layout_same_shape(&attention->result->layout, &shape) ||
        !layout_same_shape(&attention->row_statistics->layout, &pairs) ||
        attention->row_statistics->dtype != AG_FLOAT32) {
        frame_reject(frame, "a gradient of shape %s does not fit what attention gave",
                     shape_text(&gradient->layout).text);
        return;
    }
    const struct view *inputs[] = {attention->query, attention->key, attention->value}, *made[3];
    bool by_products =
        is_too_wide(attention, view_profile(attention->query)->attention_widest_gradient);
    for (int i = QUERY; i <= VALUE; i++) {
        /* One primitive makes the gradients of both the keys and the values. */
        bool is_made = wanted[i] || (i != QUERY && !by_products && wanted[KEY + VALUE - i]);
        made[i] =
            is_made ? empty_like(frame, inputs[i], inputs[i]->layout.sizes[DIMENSION_WIDTH]) : NULL;
        results[i] = wanted[i] ? made[i] : NULL;
    }
    if (!frame_failed(frame))
        (by_products ? attention_gradients_by_products : append_gradients)(frame, attention,
                                                                           gradient, made);
}

const struct view *op_attention_logsumexp(struct frame *frame, const struct attention *attention) {
    const struct view *inverse = op_select(frame, attention->row_statistics, DIMENSION_WIDTH, 1);
    return OP(frame, where, OP(frame, eq, inverse, REAL(0)), REAL(-INFINITY),
              OP(frame, sub, op_select(frame, attention->row_statistics, DIMENSION_WIDTH, 0),
                 OP(frame, log, inverse)));
}

void op_attention_restore(struct frame *frame, struct attention *attention,
                          const struct view *logsumexp) {
    const struct view *sees = OP(frame, ne, logsumexp, REAL(-INFINITY));
    attention->row_statistics = pairs_of(frame, OP(frame, where, sees, logsumexp, REAL(0)),
                                         op_cast(frame, sees, logsumexp->dtype));
}
