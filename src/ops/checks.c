#include "ops/checks.h"

#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/primitives.h"

/* Gathering from a table of zeros is what checks an index. */
static const struct view *zeros_at(struct frame *frame, const struct view *index, int64_t extent,
                                   const char *complaint) {
    const struct view *table =
        op_expand(frame, op_zeros(frame, index, AG_INT64, &(struct layout){0}), SIZES(extent));
    const struct view *flat = op_flatten(frame, index);
    const struct view *zeros = op_empty(frame, view_stream(index), AG_INT64, &flat->layout);
    if (!frame_failed(frame))
        frame_check(frame,
                    primitive_gather(frame->name, zeros, table, 0, flat,
                                     &(struct fault){frame->name, complaint, extent}),
                    NULL);
    return op_view(frame, zeros, &index->layout);
}

const struct view *op_checked_index(struct frame *frame, const struct view *index, int64_t extent) {
    if (dtypes[index->dtype].category != CATEGORY_INTEGER)
        return frame_reject(frame, "an index cannot be %s", dtypes[index->dtype].name);
    index = OP(frame, add, zeros_at(frame, index, extent, NULL), index);
    return OP(frame, index_within, index, INTEGER(extent));
}

const struct view *op_require(struct frame *frame, const struct view *result,
                              const struct view *condition, const char *complaint) {
    const struct view *checked = zeros_at(
        frame, OP(frame, logical_not, op_reduce(frame, REDUCE_ALL, condition, EVERY_DIMENSION)), 1,
        complaint);
    return frame_failed(frame)
               ? &failed_view
               : frame_check(frame, storage_inherit_taint(result->storage, checked->storage),
                             result);
}
