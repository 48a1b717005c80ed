#include "ops/indexing/gather.h"

#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/scatter.h"
#include "stream/primitives.h"

bool op_index_fits(struct frame *frame, const struct layout *tensor, int dimension,
                   const struct layout *index) {
    bool fits = tensor->rank > 0 && index->rank == tensor->rank;
    for (int d = 0; fits && d < tensor->rank; d++)
        fits = d == dimension || index->sizes[d] <= tensor->sizes[d];
    if (!fits)
        frame_reject(frame, "an index of shape %s does not fit a tensor of shape %s",
                     shape_text(index).text, shape_text(tensor).text);
    return !frame_failed(frame);
}

const struct view *op_spread_index(struct frame *frame, const struct view *index,
                                   const struct layout *shape, int dimension) {
    if (index->layout.rank > 1)
        return frame_reject(frame, "the index must be a vector, not of shape %s",
                            shape_text(&index->layout).text);
    if (!frame_wrap_dimension(frame, &dimension, shape->rank))
        return &failed_view;
    struct view *spread = frame_alias(frame, index);
    spread->layout.rank = shape->rank;
    for (int d = 0; d < shape->rank; d++) {
        spread->layout.sizes[d] = d == dimension ? view_count(index) : shape->sizes[d];
        spread->layout.strides[d] =
            d == dimension && index->layout.rank ? index->layout.strides[0] : 0;
    }
    return spread;
}

static const struct view *gathered(struct frame *frame, const struct view *source, int dimension,
                                   const struct view *index, bool checked) {
    struct stream *stream = frame_common_stream(frame, (const struct view *[]){source, index}, 2);
    if (!frame_wrap_dimension(frame, &dimension, source->layout.rank))
        return &failed_view;
    if (dtypes[index->dtype].category != CATEGORY_INTEGER)
        return frame_reject(frame, "an index cannot be %s", dtypes[index->dtype].name);
    if (source->layout.rank == 0 && index->layout.rank <= 1)
        source = op_unsqueeze(frame, source, 0);
    const struct view *result = op_empty(frame, stream, source->dtype, &index->layout),
                      *filled = result;
    if (view_count(index) == 0)
        return result;
    if (index->layout.rank == 0) {
        index = op_unsqueeze(frame, index, 0);
        filled = op_unsqueeze(frame, result, 0);
    }
    if (!op_index_fits(frame, &source->layout, dimension, &index->layout))
        return &failed_view;
    struct fault check = {frame->name, .extent = source->layout.sizes[dimension]};
    return frame_check(
        frame,
        primitive_gather(frame->name, filled, source, dimension, index, checked ? &check : NULL),
        result);
}

const struct view *op_gather(struct frame *frame, const struct view *source, int dimension,
                             const struct view *index) {
    return gathered(frame, source, dimension, index, true);
}

const struct view *op_gather_unchecked(struct frame *frame, const struct view *source,
                                       int dimension, const struct view *index) {
    return gathered(frame, source, dimension, index, false);
}

const struct view *op_rows_unchecked(struct frame *frame, const struct view *source,
                                     const struct view *index) {
    return gathered(frame, source, 0, op_spread_index(frame, index, &source->layout, 0), false);
}

const struct view *op_index_select(struct frame *frame, const struct view *source, int dimension,
                                   const struct view *index) {
    if (source->layout.rank == 0 && view_count(index) != 1)
        return frame_reject(frame, "a tensor with no dimensions takes one index");
    return op_gather(frame, source, dimension,
                     op_spread_index(frame, index, &source->layout, dimension));
}

/* Indexing by arrays, as a gather or scatter along the first dimension of `table`, which stands for
 * all those that are indexed. `index` has the result's shape, after a dimension of size 1. */
struct joint_index {
    const struct view *table, *index;
};

/* Combines the indices into positions along one joint dimension, whose size and stride it writes to
 * `axis`. If `checked`, or with several indices, an index that is out of range gives -1. */
static const struct view *joint_positions(struct frame *frame, const struct layout *tensor,
                                          const struct view *const *indices, dimension_set indexed,
                                          bool checked, int64_t axis[2]) {
    const struct view *positions = NULL;
    for (int d = 0; d < tensor->rank; d++) {
        if (!has_dimension(indexed, d))
            continue;
        int64_t size = tensor->sizes[d], stride = tensor->strides[d];
        const struct view *own = OP_AS(frame, AG_INT64, wrap_index, indices[d], INTEGER(size));
        if (indexed == 1u << d) {
            axis[0] = size;
            axis[1] = stride;
            return checked ? op_checked_index(frame, own, size) : own;
        }
        own = op_checked_index(frame, own, size);
        const struct view *before = positions ? positions : INTEGER(0);
        positions = OP(frame, where, OP(frame, lt, OP(frame, minimum, before, own), INTEGER(0)),
                       INTEGER(-1), OP(frame, add_scaled, before, own, INTEGER(stride)));
        axis[0] += (size - 1) * stride;
    }
    return checked ? positions : OP(frame, maximum, positions, INTEGER(0));
}

static struct joint_index join_indices(struct frame *frame, const struct view *tensor,
                                       const struct view *const *indices, bool checked) {
    dimension_set indexed = 0;
    for (int d = 0; d < tensor->layout.rank; d++) {
        if (indices[d] && dtypes[indices[d]->dtype].category != CATEGORY_INTEGER)
            frame_reject(frame, "an index cannot be %s", dtypes[indices[d]->dtype].name);
        indexed |= (dimension_set)(indices[d] != NULL) << d;
    }
    int64_t axis[2] = {1, 1};
    const struct view *positions =
        indexed ? joint_positions(frame, &tensor->layout, indices, indexed, checked, axis)
                : frame_reject(frame, "there must be an index");
    const struct layout *picks = &positions->layout;
    struct view *table = frame_alias(frame, op_drop_dimensions(frame, tensor, indexed));
    if (frame_failed(frame) || table->layout.rank + picks->rank >= MAX_RANK)
        return (struct joint_index){frame_reject(frame, "the result has too many dimensions"),
                                    &failed_view};

    /* The indices' dimensions take the place of a run of neighbours, and otherwise come first. */
    dimension_set run = indexed >> __builtin_ctz(indexed);
    int place = run & (run + 1) ? 0 : __builtin_ctz(indexed);
    struct view *spread = frame_alias(frame, positions);
    layout_copy(&spread->layout, &table->layout);
    for (int d = 0; d < table->layout.rank; d++)
        spread->layout.strides[d] = 0;
    spread->layout.offset = picks->offset;
    for (int d = 0; d < picks->rank; d++) {
        layout_insert_dimension(&table->layout, place + d, picks->sizes[d], 0);
        layout_insert_dimension(&spread->layout, place + d, picks->sizes[d], picks->strides[d]);
    }
    layout_insert_dimension(&table->layout, 0, axis[0], axis[1]);
    return (struct joint_index){table, op_unsqueeze(frame, spread, 0)};
}

const struct view *op_index(struct frame *frame, const struct view *source,
                            const struct view *const *indices) {
    struct joint_index joint = join_indices(frame, source, indices, false);
    return op_squeeze(frame, op_gather(frame, joint.table, 0, joint.index), 0);
}

void op_index_put(struct frame *frame, enum function combine, const struct view *target,
                  const struct view *const *indices, const struct view *values) {
    check_writable(frame, target, &(struct layout){0});
    struct joint_index joint = join_indices(frame, target, indices, true);
    op_expand(frame, values, &joint.index->layout); /* only to check that they broadcast */
    op_scatter_checked(frame, combine, joint.table, 0, joint.index, values);
}

const struct view *op_take(struct frame *frame, const struct view *source,
                           const struct view *index) {
    return op_contiguous(frame, op_index(frame, op_flatten(frame, source), &index));
}

void op_put(struct frame *frame, enum function combine, const struct view *target,
            const struct view *index, const struct view *values) {
    const struct view *flat = op_flatten(frame, target);
    index = op_flatten(frame, index);
    op_index_put(frame, combine, flat, &index, op_flatten(frame, values));
    if (flat->storage != target->storage) /* the target's strides made op_flatten copy it */
        op_copy_into(frame, target, op_reshape(frame, flat, &target->layout));
}
