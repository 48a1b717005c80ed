/* Where a view's elements lie in its storage. */
#ifndef ANYGPU_IR_LAYOUT_H
#define ANYGPU_IR_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 16 };
/* Beyond this a count of bytes could overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 56)

/* The offset and strides count elements. No stride is negative. */
struct layout {
    int rank;
    int64_t offset;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK];
};

/* A set of dimensions, one bit each. */
typedef uint32_t dimension_set;

static inline bool has_dimension(dimension_set set, int dimension) {
    return (set >> dimension) & 1;
}

static inline int64_t layout_count(const struct layout *layout) {
    int64_t count = 1;
    for (int d = 0; d < layout->rank; d++)
        count *= layout->sizes[d];
    return count;
}

/* Copies only the dimensions in use, which is what keeps an operator's cost low. */
static inline void layout_copy(struct layout *copy, const struct layout *layout) {
    copy->rank = layout->rank;
    copy->offset = layout->offset;
    for (int d = 0; d < layout->rank; d++) {
        copy->sizes[d] = layout->sizes[d];
        copy->strides[d] = layout->strides[d];
    }
}

/* Gives the layout row-major strides and no offset. */
void layout_make_contiguous(struct layout *layout);
/* The same, but with dimensions nested as they are in `model`, which has the same rank. */
void layout_make_dense_like(struct layout *layout, const struct layout *model);
/* The same, but nested as PyTorch nests a pointwise result of `inputs`, which broadcast to it. */
void layout_make_dense_among(struct layout *layout, const struct layout *const *inputs, int count);
/* A dense layout of `shape` with dimension `innermost` contiguous, and the others in order. */
struct layout layout_dense_along(const struct layout *shape, int innermost);

void layout_insert_dimension(struct layout *layout, int dimension, int64_t size, int64_t stride);
void layout_remove_dimension(struct layout *layout, int dimension);

bool layout_is_contiguous(const struct layout *layout);
bool layout_same_shape(const struct layout *first, const struct layout *second);
/* Whether the two name the same elements in the same order. */
bool layout_equal(const struct layout *first, const struct layout *second);
/* Whether a dimension repeats one element, as after broadcasting. */
bool layout_repeats(const struct layout *layout);
/* Errs towards true. */
bool layout_may_overlap_itself(const struct layout *layout);
/* Elements from the first to the last, gaps included. The layout must not be empty. */
int64_t layout_span(const struct layout *layout);

/* Finds strides and an offset with which `reshaped`, whose sizes are set, names the elements of
 * `layout` in row-major order. False if there are none. */
bool layout_reshape(const struct layout *layout, struct layout *reshaped);

/* For messages: printf("%s", shape_text(layout).text) gives "[2, 3]". */
struct shape_text {
    char text[160];
};
struct shape_text shape_text(const struct layout *layout);

/* Whether neighbours `along` a dimension are adjacent, and every line starts at a multiple of
 * `run`. A layout's other dimensions count only where their size is not 1. */
bool is_aligned_run(int64_t offset, const int64_t *strides, int rank, int along, int run);
bool layout_has_aligned_runs(const struct layout *layout, int along, int run);

#endif
