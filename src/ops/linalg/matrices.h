/* Batches of real or complex matrices, as linear algebra's operators take and give them. Each is
 * [batch, rows, columns, parts], with one part or two, in float32 or float64. */
#ifndef ANYGPU_OPS_LINALG_MATRICES_H
#define ANYGPU_OPS_LINALG_MATRICES_H

#include "ops/core/routines.h"

enum { MATRIX_BATCH, MATRIX_ROW, MATRIX_COLUMN, MATRIX_PART };

static inline int64_t batch_of(const struct view *m) { return m->layout.sizes[MATRIX_BATCH]; }
static inline int64_t height_of(const struct view *m) { return m->layout.sizes[MATRIX_ROW]; }
static inline int64_t width_of(const struct view *m) { return m->layout.sizes[MATRIX_COLUMN]; }
static inline int64_t parts_of(const struct view *m) { return m->layout.sizes[MATRIX_PART]; }

/* The bytes of one of their numbers. */
static inline int number_bytes(const struct view *m) {
    return dtypes[m->dtype].size * (parts_of(m) == 2 ? 2 : 1);
}

/* These reject what is not such a batch. `sides` must have the same batch and kind of number as the
 * matrices, and as many rows. */
bool check_matrices(struct frame *, const struct view *matrices);
bool check_square(struct frame *, const struct view *matrices);
bool check_sides(struct frame *, const struct view *matrices, const struct view *sides);

const struct view *matrix_rows(struct frame *, const struct view *, int64_t first, int64_t count);
const struct view *matrix_columns(struct frame *, const struct view *, int64_t first,
                                  int64_t count);
const struct view *matrix_block(struct frame *, const struct view *, int64_t row, int64_t rows,
                                int64_t column, int64_t columns);
/* As one column. */
const struct view *matrix_diagonal(struct frame *, const struct view *);
const struct view *matrix_real_part(struct frame *, const struct view *);
/* Of real matrices, this is a view. */
const struct view *op_adjoint(struct frame *, const struct view *);

/* New matrices, in column-major order. The identity has the batch and the numbers of `like`. */
const struct view *matrix_copy(struct frame *, const struct view *);
const struct view *matrix_identity(struct frame *, const struct view *like, int64_t rows,
                                   int64_t columns);

/* Zeros, or else `others`, in place of what lies below, or else above, a diagonal. */
const struct view *matrix_triangle(struct frame *, const struct view *, int64_t diagonal,
                                   bool upper, const struct view *others);

const struct view *matrix_product(struct frame *, const struct view *left,
                                  const struct view *right);
void matrix_subtract_product(struct frame *, const struct view *target, const struct view *left,
                             const struct view *right);
/* Element by element, with broadcasting. */
const struct view *matrix_times(struct frame *, const struct view *, const struct view *factors);

/* The sums of squared magnitudes along some of the rows and the columns, as real matrices. */
const struct view *matrix_squares(struct frame *, const struct view *, dimension_set dimensions);
/* Likewise, powers of two near the largest magnitudes, by which one can divide exactly. */
const struct view *matrix_scales(struct frame *, const struct view *, dimension_set dimensions);

/* A routine for each of a batch of square blocks, or of panels, with the team that suits them. */
struct routine routine_for_blocks(enum primitive, const struct view *blocks);
struct routine routine_for_panels(enum primitive, const struct view *panels);
/* The largest of each that registers and shared memory hold. */
int largest_block(const struct view *matrices);
int widest_panel(const struct view *matrices);

/* Where to cut more than one `unit` in two, so that the first part has whole units. */
int64_t first_half(int64_t size, int64_t unit);

#endif
