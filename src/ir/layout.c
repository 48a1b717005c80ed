#include "ir/layout.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>

void layout_make_contiguous(struct layout *layout) {
    int64_t stride = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        layout->strides[d] = stride;
        stride *= larger(layout->sizes[d], 1);
    }
    layout->offset = 0;
}

/* Lists dimensions from the smallest stride up. Of equal strides, the later one comes first. */
static void order_by_stride(const struct layout *layout, int order[MAX_RANK]) {
    for (int placed = 0; placed < layout->rank; placed++) {
        int d = layout->rank - 1 - placed, place = placed;
        for (; place > 0 && layout->strides[order[place - 1]] > layout->strides[d]; place--)
            order[place] = order[place - 1];
        order[place] = d;
    }
}

static void nest_in_order(struct layout *layout, const int order[MAX_RANK]) {
    int64_t stride = 1;
    for (int place = 0; place < layout->rank; place++) {
        layout->strides[order[place]] = stride;
        stride *= larger(layout->sizes[order[place]], 1);
    }
    layout->offset = 0;
}

void layout_make_dense_like(struct layout *layout, const struct layout *model) {
    int order[MAX_RANK];
    order_by_stride(model, order);
    nest_in_order(layout, order);
}

/* Positive if dimension `first` of the result belongs outside `second`, as told by the first input
 * that moves along both. */
static int compare_nesting(const struct layout *result, const struct layout *const *inputs,
                           int count, int first, int second) {
    for (int i = 0; i < count; i++) {
        const struct layout *input = inputs[i];
        int a = first - (result->rank - input->rank), b = second - (result->rank - input->rank);
        if (a < 0 || b < 0 || input->sizes[a] != result->sizes[first] ||
            input->sizes[b] != result->sizes[second] || !input->strides[a] || !input->strides[b])
            continue;
        if (input->strides[a] != input->strides[b])
            return input->strides[a] > input->strides[b] ? 1 : -1;
        if (input->sizes[a] > input->sizes[b])
            return 1;
    }
    return 0;
}

void layout_make_dense_among(struct layout *layout, const struct layout *const *inputs, int count) {
    int order[MAX_RANK]; /* innermost first */
    for (int placed = 0; placed < layout->rank; placed++) {
        order[placed] = layout->rank - 1 - placed;
        for (int place = placed, inner = placed - 1; inner >= 0; inner--) {
            int nesting = compare_nesting(layout, inputs, count, order[inner], order[place]);
            if (nesting < 0)
                break;
            if (nesting > 0) {
                int outer = order[inner];
                order[inner] = order[place];
                order[place] = outer;
                place = inner;
            }
        }
    }
    nest_in_order(layout, order);
}

struct layout layout_dense_along(const struct layout *shape, int innermost) {
    struct layout dense = *shape;
    int64_t stride = larger(shape->sizes[innermost], 1);
    dense.offset = 0;
    for (int d = shape->rank - 1; d >= 0; d--) {
        dense.strides[d] = d == innermost ? 1 : stride;
        stride *= d == innermost ? 1 : larger(shape->sizes[d], 1);
    }
    return dense;
}

void layout_insert_dimension(struct layout *layout, int dimension, int64_t size, int64_t stride) {
    for (int d = layout->rank++; d > dimension; d--) {
        layout->sizes[d] = layout->sizes[d - 1];
        layout->strides[d] = layout->strides[d - 1];
    }
    layout->sizes[dimension] = size;
    layout->strides[dimension] = stride;
}

void layout_remove_dimension(struct layout *layout, int dimension) {
    layout->rank--;
    for (int d = dimension; d < layout->rank; d++) {
        layout->sizes[d] = layout->sizes[d + 1];
        layout->strides[d] = layout->strides[d + 1];
    }
}

bool layout_is_contiguous(const struct layout *layout) {
    int64_t expected = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        if (layout->sizes[d] != 1 && layout->strides[d] != expected)
            return layout_count(layout) == 0;
        expected *= layout->sizes[d];
    }
    return true;
}

bool layout_same_shape(const struct layout *first, const struct layout *second) {
    if (first->rank != second->rank)
        return false;
    for (int d = 0; d < first->rank; d++)
        if (first->sizes[d] != second->sizes[d])
            return false;
    return true;
}

bool layout_equal(const struct layout *first, const struct layout *second) {
    if (first->offset != second->offset || !layout_same_shape(first, second))
        return false;
    for (int d = 0; d < first->rank; d++)
        if (first->sizes[d] != 1 && first->strides[d] != second->strides[d])
            return false;
    return true;
}

bool layout_repeats(const struct layout *layout) {
    for (int d = 0; d < layout->rank; d++)
        if (layout->strides[d] == 0 && layout->sizes[d] > 1)
            return true;
    return false;
}

bool layout_may_overlap_itself(const struct layout *layout) {
    int order[MAX_RANK];
    order_by_stride(layout, order);
    int64_t span = 1;
    for (int place = 0; place < layout->rank; place++) {
        int d = order[place];
        if (layout->sizes[d] > 1 && layout->strides[d] < span)
            return true;
        span += (layout->sizes[d] - 1) * layout->strides[d];
    }
    return false;
}

int64_t layout_span(const struct layout *layout) {
    int64_t span = 1;
    for (int d = 0; d < layout->rank; d++)
        span += (layout->sizes[d] - 1) * layout->strides[d];
    return span;
}

bool layout_reshape(const struct layout *layout, struct layout *reshaped) {
    layout_make_contiguous(reshaped);
    reshaped->offset = layout->offset;
    if (layout_is_contiguous(layout))
        return true;

    /* Going outwards, each new dimension is cut from a run of evenly spaced old elements. */
    int64_t run = 1, stride = 1;
    int old = layout->rank - 1;
    for (int d = reshaped->rank - 1; d >= 0; d--) {
        int64_t size = reshaped->sizes[d];
        for (; run % size != 0; old--) {
            if (layout->sizes[old] == 1)
                continue;
            if (run == 1)
                stride = layout->strides[old];
            else if (layout->strides[old] != run * stride)
                return false;
            run *= layout->sizes[old];
        }
        reshaped->strides[d] = stride;
        stride *= size;
        run /= size;
    }
    return true;
}

struct shape_text shape_text(const struct layout *layout) {
    enum { LONGEST_ITEM = 28 };
    struct shape_text shape = {"["};
    size_t used = 1;
    int d = 0;
    for (; d < layout->rank && used + LONGEST_ITEM < sizeof shape.text; d++)
        used += (size_t)snprintf(shape.text + used, sizeof shape.text - used, "%s%" PRId64,
                                 d ? ", " : "", layout->sizes[d]);
    snprintf(shape.text + used, sizeof shape.text - used, d < layout->rank ? ", ...]" : "]");
    return shape;
}

bool is_aligned_run(int64_t offset, const int64_t *strides, int rank, int along, int run) {
    bool aligned = strides[along] == 1 && offset % run == 0;
    for (int d = 0; d < rank; d++)
        aligned &= d == along || strides[d] % run == 0;
    return aligned;
}

bool layout_has_aligned_runs(const struct layout *layout, int along, int run) {
    int64_t strides[LENGTH(layout->strides)] = {0};
    for (int d = 0; d < layout->rank; d++)
        if (d == along || layout->sizes[d] != 1)
            strides[d] = layout->strides[d];
    return is_aligned_run(layout->offset, strides, layout->rank, along, run);
}
