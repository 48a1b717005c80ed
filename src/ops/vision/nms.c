/* The device compares boxes, a block at a time. The host follows the chain of who removes whom. */
#include "ops/vision/nms.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/sorting.h"
#include "stream/storage.h"

#include <math.h>
#include <stdlib.h>

enum { BLOCK = 1024 };
enum side { LEFT, TOP, RIGHT, BOTTOM };

struct sweep {
    const struct view *sorted, *threshold;
    bool removed[BLOCK], overlaps[BLOCK * BLOCK];
    int64_t kept_count, kept[];
};

static const struct view *side_of(struct frame *frame, const struct view *boxes, enum side side) {
    return op_select(frame, boxes, -1, side);
}

static const struct view *area_of(struct frame *frame, const struct view *boxes) {
    return OP(frame, mul, OP(frame, sub, side_of(frame, boxes, RIGHT), side_of(frame, boxes, LEFT)),
              OP(frame, sub, side_of(frame, boxes, BOTTOM), side_of(frame, boxes, TOP)));
}

static const struct view *shared_length(struct frame *frame, const struct view *first,
                                        const struct view *second, enum side low, enum side high) {
    const struct view *start =
        OP(frame, maximum, side_of(frame, first, low), side_of(frame, second, low));
    const struct view *end =
        OP(frame, minimum, side_of(frame, first, high), side_of(frame, second, high));
    return OP(frame, relu, OP(frame, sub, end, start));
}

/* A row for each of `rows`, and a column for each of `columns`. */
static const struct view *overlapping(struct frame *frame, const struct view *rows,
                                      const struct view *columns, const struct view *threshold) {
    rows = op_unsqueeze(frame, rows, 1);
    const struct view *shared = OP(frame, mul, shared_length(frame, rows, columns, LEFT, RIGHT),
                                   shared_length(frame, rows, columns, TOP, BOTTOM));
    const struct view *both = OP(frame, add, area_of(frame, rows), area_of(frame, columns));
    return OP(frame, gt, OP(frame, div, shared, OP(frame, sub, both, shared)), threshold);
}

static const struct view *kept_of(struct frame *frame, const struct sweep *sweep,
                                  const struct view *values) {
    return op_index_select(
        frame, values, 0,
        op_from_host(frame, view_stream(values), AG_INT64, SIZES(sweep->kept_count), sweep->kept));
}

/* Compares one block of boxes. Its temporaries are released before the host reads the result, so
 * that they fuse away. */
static void compare_block(struct frame *frame, const struct sweep *sweep, const struct view *block,
                          const struct view *removed, const struct view *overlaps) {
    struct frame inner;
    frame_open(&inner, frame->name);
    const struct view *with_kept =
        overlapping(&inner, block, kept_of(&inner, sweep, sweep->sorted), sweep->threshold);
    op_copy_into(&inner, removed, op_reduce(&inner, REDUCE_ANY, with_kept, 1u << 1));
    op_copy_into(&inner, overlaps, overlapping(&inner, block, block, sweep->threshold));
    frame_close_within(frame, &inner);
}

static void sweep_block(struct frame *frame, struct sweep *sweep, int64_t start, int64_t count) {
    struct stream *stream = view_stream(sweep->sorted);
    const struct view *removed = op_empty(frame, stream, AG_BOOL, SIZES(count, 1)),
                      *overlaps = op_empty(frame, stream, AG_BOOL, SIZES(count, count)),
                      *block = op_narrow(frame, sweep->sorted, 0, start, count);
    if (!frame_failed(frame))
        compare_block(frame, sweep, block, removed, overlaps);
    op_to_host(frame, sweep->removed, removed);
    op_to_host(frame, sweep->overlaps, overlaps);
    for (int64_t box = 0; box < count && !frame_failed(frame); box++) {
        if (sweep->removed[box])
            continue;
        sweep->kept[sweep->kept_count++] = start + box;
        for (int64_t worse = box + 1; worse < count; worse++)
            sweep->removed[worse] |= sweep->overlaps[box * count + worse];
    }
}

/* The largest float32 that is not above `value`. Any float32 exceeds the result exactly when it
 * exceeds `value`. */
static double rounded_down(double value) {
    float nearest = (float)value;
    return nearest > value ? nextafterf(nearest, -INFINITY) : nearest;
}

const struct view *op_nms(struct frame *frame, const struct view *boxes, const struct view *scores,
                          double threshold) {
    const int64_t *sizes = boxes->layout.sizes;
    if (!frame_require_float(frame, boxes, "boxes") || boxes->layout.rank != 2 || sizes[1] != 4 ||
        scores->layout.rank != 1 || scores->layout.sizes[0] != sizes[0])
        return frame_reject(frame, "each box needs four coordinates and a score");
    const struct view *order = op_argsort(frame, scores, 0, true);
    struct sweep *sweep = malloc(sizeof *sweep + (size_t)sizes[0] * sizeof *sweep->kept);
    if (!sweep)
        return frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    sweep->sorted = op_widen(frame, op_index_select(frame, boxes, 0, order));
    const struct view *limit =
        REAL(boxes->dtype == AG_FLOAT64 ? threshold : rounded_down(threshold));
    sweep->threshold = limit;
    sweep->kept_count = 0;
    for (int64_t start = 0; start < sizes[0] && !frame_failed(frame); start += BLOCK) {
        struct frame step;
        frame_open(&step, frame->name);
        sweep_block(&step, sweep, start, smaller(BLOCK, sizes[0] - start));
        frame_close_within(frame, &step);
    }
    const struct view *result = frame_failed(frame) ? &failed_view : kept_of(frame, sweep, order);
    free(sweep);
    return result;
}
