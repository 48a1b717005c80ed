/* Arrays of doubles on the host, in which references are computed, and their traffic with the
 * device. Their memory lasts until the test ends. */
#ifndef ANYGPU_TESTS_ARRAYS_H
#define ANYGPU_TESTS_ARRAYS_H

#include "harness.h"
#include "random.h"

#include <math.h>

enum { ARRAY_RANK = 6 };

/* Unlike ag_dims, a shape can stand in a static table. */
struct shape {
    int rank;
    int64_t sizes[ARRAY_RANK];
};

#define COUNT_OF(type, ...) ((int64_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define SHAPE(...) ((struct shape){COUNT_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define DIMS_OF(shape) ((ag_dims){(shape).rank, (shape).sizes})

struct array {
    struct shape shape;
    int64_t count;
    double *values; /* row-major */
};

struct array zeros(struct shape shape);
/* Rounded to float32. */
struct array random_reals(struct shape shape, double low, double high);
/* From `low` to `high` inclusive. Sums of their products are exact in any order. */
struct array random_integers(struct shape shape, int low, int high);
#define VECTOR(...) vector_of(COUNT_OF(double, __VA_ARGS__), (double[]){__VA_ARGS__})
struct array vector_of(int64_t count, const double *values);

struct shape broadcast_of(struct shape first, struct shape second);
/* The position in `part` of what is at `position` once it is broadcast to `whole`. */
int64_t broadcast_position(struct shape part, struct shape whole, int64_t position);
/* An element of an array of four dimensions. */
double *element(struct array array, int64_t first, int64_t second, int64_t third, int64_t fourth);

struct array reference_product(struct array left, struct array right);
/* To the digits of a 16-bit float, within its normal range. Other dtypes change nothing. */
struct array rounded_to(ag_dtype dtype, struct array array);

/* How an operand lies in its storage. Gaps are filled with a value that spoils any result. */
enum placement { CONTIGUOUS, OFFSET, STRIDED, TRANSPOSED, BROADCAST, PLACEMENT_COUNT };
extern const char *const placement_names[PLACEMENT_COUNT];

/* BROADCAST repeats the first slice of the first dimension, and changes `array` to match. */
ag_tensor *place(struct array array, ag_dtype dtype, enum placement placement);
ag_tensor *upload(struct array array);
#define TENSOR(...) upload(VECTOR(__VA_ARGS__))
#define TENSOR_OF(dtype, ...) place(VECTOR(__VA_ARGS__), dtype, CONTIGUOUS)
struct array download(ag_tensor *tensor);

/* The shapes are equal, and each error is within `tolerance` * (1 + |expected|). NaN equals NaN. */
#define assert_close(tensor, expected, tolerance)                                                  \
    check_close(tensor, expected, tolerance, __FILE__, __LINE__)
#define assert_exact(tensor, expected) assert_close(tensor, expected, 0)
/* The elements in row-major order, whatever the shape. */
#define assert_values(tensor, ...)                                                                 \
    assert_exact(ag_reshape(tensor, AG_DIMS(-1)), VECTOR(__VA_ARGS__))
void check_close(ag_tensor *tensor, struct array expected, double tolerance, const char *file,
                 int line);

#endif
