#include "ops/indexing.h"

#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "stream/primitives.h"

static const struct view *flattened(struct frame *frame, const struct view *input) {
    return op_reshape(frame, input, &(struct layout){1, 0, {view_count(input)}, {1}});
}

static const struct view *as_plane(struct frame *frame, const struct view *input, int64_t rows,
                                   int64_t columns) {
    return op_reshape(frame, input, &(struct layout){IMAGE_RANK, 0, {1, 1, rows, columns}, {0}});
}

const struct view *op_gather(struct frame *frame, const struct view *source, int dimension,
                             const struct view *index) {
    struct stream *stream = frame_common_stream(frame, (const struct view *[]){source, index}, 2);
    if (!frame_wrap_dimension(frame, &dimension, source->layout.rank))
        return &failed_view;
    bool fits = source->layout.rank > 0 && index->layout.rank == source->layout.rank;
    for (int d = 0; fits && d < source->layout.rank; d++)
        fits = d == dimension || index->layout.sizes[d] <= source->layout.sizes[d];
    if (!fits || dtypes[index->dtype].category != CATEGORY_INTEGER)
        return frame_reject(frame, "a %s index of shape %s does not fit a tensor of shape %s",
                            dtypes[index->dtype].name, shape_text(&index->layout).text,
                            shape_text(&source->layout).text);
    const struct view *result = op_empty(frame, stream, source->dtype, &index->layout);
    if (frame_failed(frame))
        return &failed_view;
    return frame_check(frame, primitive_gather(frame->name, result, source, dimension, index),
                       result);
}

const struct view *op_index_select(struct frame *frame, const struct view *source, int dimension,
                                   const struct view *index) {
    if (index->layout.rank > 1)
        return frame_reject(frame, "the index must be a vector, not of shape %s",
                            shape_text(&index->layout).text);
    if (!frame_wrap_dimension(frame, &dimension, source->layout.rank))
        return &failed_view;
    struct view *spread = frame_alias(frame, index);
    spread->layout.rank = source->layout.rank;
    for (int d = 0; d < source->layout.rank; d++) {
        spread->layout.sizes[d] = d == dimension ? view_count(index) : source->layout.sizes[d];
        spread->layout.strides[d] =
            d == dimension && index->layout.rank ? index->layout.strides[0] : 0;
    }
    return op_gather(frame, source, dimension, spread);
}

/* The same index, as int64. Gathering from a table of zeros is what checks it. */
static const struct view *checked_index(struct frame *frame, const struct view *index,
                                        int64_t extent) {
    const struct view *zero =
        op_full(frame, view_stream(index), AG_INT64, &(struct layout){0}, INTEGER(0));
    const struct view *zeros = op_expand(frame, zero, &(struct layout){1, 0, {extent}, {0}});
    const struct view *gathered = op_gather(frame, zeros, 0, flattened(frame, index));
    return OP(frame, add, index, op_view(frame, gathered, &index->layout));
}

/* Positions along one dimension that stands for all those that are indexed. */
struct joint_index {
    const struct view *positions;
    int64_t extent, stride;
};

static struct joint_index join_indices(struct frame *frame, const struct layout *source,
                                       const struct view *const *indices, dimension_set indexed) {
    struct joint_index joint = {frame_alias(frame, INTEGER(0)), 1, 1};
    for (int d = 0; d < source->rank; d++) {
        if (!has_dimension(indexed, d))
            continue;
        int64_t size = source->sizes[d], stride = source->strides[d];
        const struct view *wrapped = OP_AS(frame, AG_INT64, wrap_index, indices[d], INTEGER(size));
        if (indexed == 1u << d)
            return (struct joint_index){wrapped, size, stride};
        joint.positions = OP(frame, add_scaled, joint.positions,
                             checked_index(frame, wrapped, size), INTEGER(stride));
        joint.extent += (size - 1) * stride;
    }
    return joint;
}

const struct view *op_index(struct frame *frame, const struct view *source,
                            const struct view *const *indices) {
    dimension_set indexed = 0;
    for (int d = 0; d < source->layout.rank; d++) {
        if (indices[d] && dtypes[indices[d]->dtype].category != CATEGORY_INTEGER)
            return frame_reject(frame, "an index cannot be %s", dtypes[indices[d]->dtype].name);
        indexed |= (dimension_set)(indices[d] != NULL) << d;
    }
    if (!indexed)
        return frame_reject(frame, "there must be an index");
    struct joint_index joint = join_indices(frame, &source->layout, indices, indexed);
    const struct layout *picks = &joint.positions->layout;
    struct view *table = frame_alias(frame, op_drop_dimensions(frame, source, indexed));
    if (frame_failed(frame) || table->layout.rank + picks->rank >= MAX_RANK)
        return frame_reject(frame, "the result has too many dimensions");

    /* The indices' dimensions take the place of a run of neighbours, and otherwise come first. */
    dimension_set run = indexed >> __builtin_ctz(indexed);
    int place = run & (run + 1) ? 0 : __builtin_ctz(indexed);
    struct view *spread = frame_alias(frame, joint.positions);
    layout_copy(&spread->layout, &table->layout);
    for (int d = 0; d < table->layout.rank; d++)
        spread->layout.strides[d] = 0;
    spread->layout.offset = picks->offset;
    for (int d = 0; d < picks->rank; d++) {
        layout_insert_dimension(&table->layout, place + d, picks->sizes[d], 0);
        layout_insert_dimension(&spread->layout, place + d, picks->sizes[d], picks->strides[d]);
    }
    layout_insert_dimension(&table->layout, 0, joint.extent, joint.stride);
    return op_squeeze(frame, op_gather(frame, table, 0, op_unsqueeze(frame, spread, 0)), 0);
}

/* The keys of ir/primitive.h for a vector of rows, in order: a stable sort of positions by row. */
static const struct view *sorted_keys(struct frame *frame, const struct view *rows) {
    int64_t count = view_count(rows);
    if (count > (int64_t)1 << KEY_SHIFT)
        return frame_reject(frame, "it takes 2^%d elements at most", KEY_SHIFT);
    const struct view *keys = OP(frame, add_scaled, op_ramp(frame, &rows->layout, EVERY_DIMENSION),
                                 rows, INTEGER((int64_t)1 << KEY_SHIFT));
    keys = as_plane(frame, keys, 1, count);
    for (int64_t run = 1; run < count && !frame_failed(frame); run *= 2) {
        const struct view *merged = op_empty(frame, view_stream(keys), AG_INT64, &keys->layout);
        struct record record = {
            frame->name,
            {.primitive = PRIMITIVE_MERGE, .input_count = 1, .output_count = 1, .run = run},
            {keys, merged}};
        keys = frame_failed(frame) ? merged : frame_check(frame, primitive_anchor(&record), merged);
    }
    return keys;
}

const struct view *op_embedding_gradient(struct frame *frame, const struct view *gradient,
                                         const struct view *index, int64_t rows, int64_t skipped) {
    struct stream *stream = frame_common_stream(frame, (const struct view *[]){gradient, index}, 2);
    if (gradient->layout.rank == 0 || dtypes[gradient->dtype].type != TYPE_F32 || rows < 0 ||
        rows > INT32_MAX)
        return frame_reject(frame,
                            "the table must be of a narrow float, with fewer than 2^31 rows");
    int64_t width = gradient->layout.sizes[gradient->layout.rank - 1];
    const struct view *terms = as_plane(frame, op_widen(frame, gradient), view_count(index), width);

    const struct view *checked = checked_index(frame, flattened(frame, index), rows);
    const struct view *keys = sorted_keys(
        frame, OP(frame, where, OP(frame, eq, checked, INTEGER(skipped)), INTEGER(-1), checked));

    const struct view *sums = op_empty(frame, stream, AG_FLOAT32,
                                       &(struct layout){IMAGE_RANK, 0, {1, 1, rows, width}, {0}});
    if (frame_failed(frame))
        return &failed_view;
    struct record record = {
        frame->name,
        {.primitive = PRIMITIVE_SCATTER_ADD, .input_count = 2, .output_count = 1},
        {keys, terms, sums}};
    sums = frame_check(frame, primitive_anchor(&record), sums);
    return op_cast(frame, op_view(frame, sums, &(struct layout){2, 0, {rows, width}, {0}}),
                   gradient->dtype);
}

/* Where a mask is true, counted in row-major order. Waits. */
static const struct view *true_positions(struct frame *frame, const struct view *mask) {
    if (mask->dtype != AG_BOOL)
        return frame_reject(frame, "the mask must be bool, not %s", dtypes[mask->dtype].name);
    mask = flattened(frame, mask);
    const struct view *keys = flattened(frame, sorted_keys(frame, OP(frame, logical_not, mask)));
    int64_t count = 0;
    op_to_host(frame, &count, op_reduce(frame, REDUCE_SUM, mask, EVERY_DIMENSION));
    /* The chosen elements sort first, and their keys are their positions. */
    return op_slice(frame, keys, (struct slice){0, 0, count, 1});
}

const struct view *op_masked_select(struct frame *frame, const struct view *input,
                                    const struct view *mask) {
    struct layout shape = input->layout;
    if (!broadcast_shape(frame, &shape, &mask->layout))
        return &failed_view;
    const struct view *positions = true_positions(frame, op_expand(frame, mask, &shape));
    return op_gather(frame, flattened(frame, op_expand(frame, input, &shape)), 0, positions);
}

void op_mask_indices(struct frame *frame, const struct view *mask, const struct view **indices) {
    const struct view *positions = true_positions(frame, mask);
    for (int d = mask->layout.rank - 1; d >= 0; d--) {
        const struct view *size = INTEGER(mask->layout.sizes[d]);
        indices[d] = d > 0 ? OP(frame, unsigned_remainder, positions, size) : positions;
        positions = d > 0 ? OP(frame, unsigned_quotient, positions, size) : NULL;
    }
}

const struct view *op_is_in(struct frame *frame, const struct view *elements,
                            const struct view *candidates) {
    if (candidates->layout.rank == 0)
        return OP(frame, eq, elements, candidates);
    int rank = elements->layout.rank;
    const struct view *matches =
        OP(frame, eq, rank ? op_unsqueeze(frame, elements, rank) : elements,
           flattened(frame, candidates));
    return op_drop_dimensions(frame, op_reduce(frame, REDUCE_ANY, matches, 1u << rank), 1u << rank);
}

const struct view *op_triangle(struct frame *frame, const struct view *input, int64_t diagonal,
                               bool upper, const struct view *filler) {
    int rank = input->layout.rank;
    if (rank < 2)
        return frame_reject(frame, "the input must have two dimensions or more");
    const struct view *rows = op_ramp(frame, &input->layout, 1u << (rank - 2));
    const struct view *columns = op_ramp(frame, &input->layout, 1u << (rank - 1));
    const struct view *kept = op_empty(frame, view_stream(input), AG_INT64, &input->layout);
    if (frame_failed(frame))
        return &failed_view;
    frame_check(frame,
                primitive_map(frame->name, FUNCTION_sub, AG_INT64, kept,
                              (const struct view *[]){columns, rows}),
                NULL);
    kept = upper ? OP(frame, ge, kept, INTEGER(diagonal)) : OP(frame, le, kept, INTEGER(diagonal));
    return OP(frame, where, kept, input, filler);
}

const struct view *op_concatenate(struct frame *frame, const struct view *const *parts, int count,
                                  int dimension) {
    struct stream *stream = frame_common_stream(frame, parts, count);
    if (!stream || parts[0]->layout.rank == 0 ||
        !frame_wrap_dimension(frame, &dimension, parts[0]->layout.rank))
        return frame_reject(frame, "tensors with no dimensions cannot be joined");
    struct layout shape = parts[0]->layout;
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        shape.sizes[dimension] =
            parts[i]->layout.rank == shape.rank ? parts[i]->layout.sizes[dimension] : 0;
        if (!layout_same_shape(&shape, &parts[i]->layout) || parts[i]->dtype != parts[0]->dtype)
            return frame_reject(frame, "part %d does not fit the first", i);
        total += shape.sizes[dimension];
    }
    shape.sizes[dimension] = total;
    const struct view *result = op_empty(frame, stream, parts[0]->dtype, &shape);
    struct view *place = frame_alias(frame, result);
    for (int i = 0; i < count && !frame_failed(frame); i++) {
        place->layout.sizes[dimension] = parts[i]->layout.sizes[dimension];
        op_copy_into(frame, place, parts[i]);
        place->layout.offset += place->layout.sizes[dimension] * place->layout.strides[dimension];
    }
    return result;
}
