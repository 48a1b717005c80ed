#include "ops/indexing/segments.h"

#include "base/arithmetic.h"
#include "ir/routine.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/sorting.h"
#include "stream/primitives.h"

enum { SHORT_CHUNK = 128 };

static const struct view *as_line(struct frame *frame, const struct view *items, ag_dtype dtype) {
    items = op_contiguous(frame, op_cast(frame, items, dtype));
    return op_view(frame, items, SIZES(1, 1, 1, view_count(items)));
}

static const struct view *sums_between(struct frame *frame, struct record record,
                                       const struct view *starts, const struct view *ends) {
    const struct view *terms = record.operands[SEGMENT_TERMS];
    record.operands[SEGMENT_STARTS] = as_line(frame, starts, AG_INT64);
    record.operands[SEGMENT_ENDS] = as_line(frame, ends, AG_INT64);
    const struct view *sums = record.operands[record.operation.input_count] =
        op_empty(frame, view_stream(terms), terms->dtype,
                 SIZES(1, 1, view_count(starts), terms->layout.sizes[3]));
    return frame_failed(frame) ? &failed_view : frame_check(frame, primitive_anchor(&record), sums);
}

/* A long segment would leave one thread with all the work. So the chunks that lie within a segment
 * are summed first. A chunk has the root of the terms' count, at most. */
static void add_chunks(struct frame *frame, struct record *record, const struct view *bounds) {
    int64_t count = view_count(record->operands[SEGMENT_SOURCES]);
    int64_t chunk = (int64_t)1 << (log2_up(count) + 1) / 2;
    if (count / view_count(bounds) >= SHORT_CHUNK) /* the segments are too few to occupy a device */
        chunk = smaller(chunk, larger(SHORT_CHUNK, chunk / 32));
    const struct view *starts = op_sequence(frame, view_stream(bounds), AG_INT64, count / chunk,
                                            INTEGER(0), INTEGER(chunk));
    const struct view *ends = OP(frame, add, starts, INTEGER(chunk));
    const struct view *next_bounds =
        op_gather_unchecked(frame, bounds, 0, op_search_sorted(frame, bounds, starts, true));
    ends = OP(frame, where, OP(frame, le, ends, next_bounds), ends, starts);
    record->operands[record->operation.input_count] = sums_between(frame, *record, starts, ends);
    record->operation.input_count++;
    record->operation.run = chunk;
}

static struct segments sorted_by_row(struct frame *frame, const struct view *rows,
                                     const struct view *carried, int64_t count) {
    if (frame_failed(frame))
        return (struct segments){&failed_view, &failed_view, NULL};
    if (count > INT32_MAX)
        return (struct segments){frame_reject(frame, "it sums into fewer than 2^31 rows"),
                                 &failed_view, NULL};
    const struct view *keys =
        op_sorted_keys(frame, rows, carried, (struct key_range){-1, (int32_t)count - 1});
    const struct view *edges = op_sequence(frame, view_stream(rows), AG_INT64, count + 1,
                                           INTEGER(0), INTEGER((int64_t)1 << KEY_SHIFT));
    return (struct segments){keys, op_search_sorted(frame, keys, edges, false), NULL};
}

struct segments op_segments_by_row(struct frame *frame, const struct view *rows, int64_t count) {
    return sorted_by_row(frame, rows, NULL, count);
}

static const struct view *combined(struct frame *frame, enum function combine,
                                   const struct view *terms, struct segments segments,
                                   int features) {
    const struct view *sources = segments.sources, *bounds = segments.bounds,
                      *weights = segments.weights;
    int64_t count = view_count(sources), rows = view_count(bounds) - 1;
    if (!frame_common_stream(frame, (const struct view *[]){terms, sources, bounds, weights},
                             3 + (weights != NULL)) ||
        !frame_require_float(frame, terms, "terms"))
        return &failed_view;
    if (terms->layout.rank != 2 || bounds->layout.rank != 1 || rows < 0 ||
        (weights && view_count(weights) != count))
        return frame_reject(frame, "the segments do not fit their terms");
    if (larger(count, terms->layout.sizes[0]) > UINT32_MAX)
        return frame_reject(frame, "it sums fewer than 2^32 rows");
    ag_dtype dtype = wide_dtype(terms->dtype);
    struct record record = {
        frame->name,
        {.primitive = PRIMITIVE_SUM_SEGMENTS,
         .function = combine,
         .dtype = dtype,
         .input_count = SEGMENT_WEIGHTS + (weights != NULL),
         .output_count = 1,
         .features = (uint8_t)(features | (weights ? SEGMENTS_WEIGHTED : 0))},
        {[SEGMENT_SOURCES] = as_line(frame, sources, AG_INT64),
         [SEGMENT_TERMS] = op_unsqueeze(frame, op_unsqueeze(frame, op_widen(frame, terms), 0), 0),
         [SEGMENT_WEIGHTS] = weights ? as_line(frame, weights, dtype) : NULL}};
    bounds = op_cast(frame, bounds, AG_INT64);
    if (count > view_profile(terms)->unchunked_terms && !frame_failed(frame))
        add_chunks(frame, &record, bounds);
    const struct view *sums = sums_between(frame, record, op_narrow(frame, bounds, 0, 0, rows),
                                           op_narrow(frame, bounds, 0, 1, rows));
    return op_view(frame, sums, SIZES(rows, terms->layout.sizes[1]));
}

const struct view *op_combine_segments(struct frame *frame, enum function combine,
                                       const struct view *terms, struct segments segments) {
    return combined(frame, combine, terms, segments, 0);
}

/* Many single terms travel with their keys, since each would otherwise be a read from far away.
 * Only a radix sort keeps such keys in the order that they came in. */
const struct view *op_combine_by_row(struct frame *frame, enum function combine,
                                     const struct view *terms, const struct view *rows,
                                     int64_t count) {
    if (frame_failed(frame) || terms->layout.sizes[1] != 1 || view_count(terms) <= SORT_BLOCK ||
        wide_dtype(terms->dtype) != AG_FLOAT32)
        return combined(frame, combine, terms, op_segments_by_row(frame, rows, count), 0);
    const struct view *bits = op_cast(
        frame, OP(frame, float32_bits, op_widen(frame, op_flatten(frame, terms))), AG_INT64);
    struct segments segments =
        sorted_by_row(frame, rows, OP(frame, bitwise_and, bits, INTEGER(UINT32_MAX)), count);
    return combined(frame, combine, op_narrow(frame, terms, 0, 0, 1), segments, SEGMENTS_CARRIED);
}

const struct view *op_sparse_product(struct frame *frame, const struct view *bounds,
                                     const struct view *columns, const struct view *values,
                                     const struct view *dense) {
    int64_t rows = view_count(bounds) - 1, count = view_count(columns);
    const struct view *product = op_combine_segments(
        frame, FUNCTION_add, dense,
        (struct segments){op_checked_index(frame, columns, dense->layout.sizes[0]), bounds,
                          values});
    const struct view *starts = op_narrow(frame, bounds, 0, 0, rows);
    const struct view *ends = op_narrow(frame, bounds, 0, 1, rows);
    const struct view *firsts = op_narrow(frame, bounds, 0, 0, 1);
    const struct view *lasts = op_narrow(frame, bounds, 0, rows, 1);
    const struct view *has_all = OP(frame, logical_and, OP(frame, eq, firsts, INTEGER(0)),
                                    OP(frame, eq, lasts, INTEGER(count)));
    return op_require(frame, product, OP(frame, logical_and, has_all, OP(frame, le, starts, ends)),
                      "a sparse matrix has a row that is out of range, or out of order");
}
