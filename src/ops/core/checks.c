#include "ops/core/checks.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "stream/primitives.h"

static const struct view *checked(struct frame *frame, const struct view *index,
                                  struct fault check) {
    const struct view *range = op_ramp(frame, SIZES(check.extent), 1),
                      *flat = op_flatten(frame, index);
    const struct view *result = op_empty(frame, view_stream(index), AG_INT64, &flat->layout);
    if (!frame_failed(frame))
        frame_check(frame, primitive_gather(frame->name, result, range, 0, flat, &check), NULL);
    return op_view(frame, result, &index->layout);
}

const struct view *op_checked_index(struct frame *frame, const struct view *index, int64_t extent) {
    if (dtypes[index->dtype].category != CATEGORY_INTEGER)
        return frame_reject(frame, "an index cannot be %s", dtypes[index->dtype].name);
    return checked(frame, index, (struct fault){frame->name, .extent = extent});
}

static const struct view *violation_of(struct frame *frame, const struct view *condition) {
    return OP(frame, logical_not, op_reduce(frame, REDUCE_ALL, condition, EVERY_DIMENSION));
}

void op_assert(struct frame *frame, const struct view *condition, const char *complaint) {
    checked(frame, violation_of(frame, condition),
            (struct fault){frame->name, complaint, 1, .is_assertion = true});
}

const struct view *op_require(struct frame *frame, const struct view *result,
                              const struct view *condition, const char *complaint) {
    const struct view *verdict =
        checked(frame, violation_of(frame, condition), (struct fault){frame->name, complaint, 1});
    return frame_failed(frame)
               ? &failed_view
               : frame_check(frame, storage_inherit_taint(result->storage, verdict->storage),
                             result);
}
