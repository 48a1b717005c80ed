/* Making, inspecting, viewing and reading tensors. A tensor is a strided view of a storage on one
 * device; views alias, and writes show through them. Negative dimensions and positions count from
 * the end. Ownership and errors are described in scope.h. */
#ifndef ANYGPU_TENSOR_H
#define ANYGPU_TENSOR_H

#include "anygpu/device.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

typedef struct ag_tensor ag_tensor;

typedef enum ag_dtype {
    AG_BOOL = 0, /* one byte, 0 or 1 */
    AG_UINT8 = 1,
    AG_INT32 = 2,
    AG_INT64 = 3,
    AG_FLOAT32 = 4,
    AG_INT8 = 5,
    AG_INT16 = 6,
    AG_FLOAT16 = 7, /* these two compute in float32, and are rounded after each operator */
    AG_BFLOAT16 = 8,
    AG_FLOAT64 = 9, /* arithmetic runs on the CPU where the GPU lacks it */
} ag_dtype;

/* A borrowed list of sizes or of dimensions, 16 at most. */
typedef struct ag_dims {
    int count;
    const int64_t *values;
} ag_dims;

/* A borrowed list of tensors. */
typedef struct ag_tensors {
    int count;
    ag_tensor *const *items;
} ag_tensors;

/* AG_DIMS(2, 3) and AG_TENSORS(x, y) write these lists in place, as arguments. In C++ they last
 * only until the end of the statement. */
#ifdef __cplusplus
extern "C++" {
#include <initializer_list>
template <class List, class Item> inline List ag_list(std::initializer_list<Item> items) {
    return {static_cast<int>(items.size()), items.begin()};
}
}
#define AG_DIMS(...) (ag_list<ag_dims, int64_t>({__VA_ARGS__}))
#define AG_TENSORS(...) (ag_list<ag_tensors, ag_tensor *>({__VA_ARGS__}))
#define AG_SCALAR (ag_dims())
#else
#define AG_LIST(list, item, ...)                                                                   \
    ((list){(int)(sizeof((item[]){__VA_ARGS__}) / sizeof(item)), (item[]){__VA_ARGS__}})
#define AG_DIMS(...) AG_LIST(ag_dims, int64_t, __VA_ARGS__)
#define AG_TENSORS(...) AG_LIST(ag_tensors, ag_tensor *, __VA_ARGS__)
#define AG_SCALAR ((ag_dims){0, NULL}) /* as a shape: no dimensions, one element */
#endif
#define AG_ALL AG_SCALAR /* as the dimensions of a reduction: every one */

/* ---- Making tensors */

/* Copies row-major `data`, which the caller may reuse as soon as this returns. */
AG_API ag_tensor *ag_from_data(ag_device *device, ag_dtype dtype, ag_dims shape, const void *data);
/* Every element is 0, 1 or `value`, which must fit the dtype. */
AG_API ag_tensor *ag_zeros(ag_device *device, ag_dtype dtype, ag_dims shape);
AG_API ag_tensor *ag_ones(ag_device *device, ag_dtype dtype, ag_dims shape);
AG_API ag_tensor *ag_full(ag_device *device, ag_dtype dtype, ag_dims shape, double value);
/* 0, 1, ..., count - 1 */
AG_API ag_tensor *ag_arange(ag_device *device, ag_dtype dtype, int64_t count);
/* float32, uniform in [0, 1) */
AG_API ag_tensor *ag_rand(ag_device *device, ag_dims shape);
/* float32, standard normal */
AG_API ag_tensor *ag_randn(ag_device *device, ag_dims shape);
/* int64, uniform in [low, high) */
AG_API ag_tensor *ag_randint(ag_device *device, ag_dims shape, int64_t low, int64_t high);

/* Plain numbers, as operands of pointwise operators: ag_mul(x, ag_number(0.5)). They have no
 * device, and promote as Python's numbers do in PyTorch. */
AG_API ag_tensor *ag_number(double value);
AG_API ag_tensor *ag_integer(int64_t value);

/* ---- Inspecting. The integer results are -1 on failure. */

AG_API int ag_rank(const ag_tensor *tensor); /* the number of dimensions */
AG_API int64_t ag_size(const ag_tensor *tensor, int dimension);
AG_API int64_t ag_stride(const ag_tensor *tensor, int dimension); /* in elements */
AG_API int64_t ag_element_count(const ag_tensor *tensor);
AG_API ag_dims ag_shape(const ag_tensor *tensor);        /* valid while the tensor lives */
AG_API ag_dtype ag_dtype_of(const ag_tensor *tensor);    /* AG_FLOAT32 for NULL */
AG_API ag_device *ag_device_of(const ag_tensor *tensor); /* NULL for NULL and for numbers */

/* ---- Views. None of these copies, except where it says so. */

/* One size may be -1. Fails if the strides cannot express the new shape. */
AG_API ag_tensor *ag_view(ag_tensor *tensor, ag_dims shape);
/* Like ag_view, but copies when it must. */
AG_API ag_tensor *ag_reshape(ag_tensor *tensor, ag_dims shape);
/* Dimension d of the result is dimension order[d] of `tensor`. */
AG_API ag_tensor *ag_permute(ag_tensor *tensor, ag_dims order);
/* Swaps two dimensions. */
AG_API ag_tensor *ag_transpose(ag_tensor *tensor, int first, int second);
/* Python's start:stop:step, for a positive step. The bounds are clamped. */
AG_API ag_tensor *ag_slice(ag_tensor *tensor, int dimension, int64_t start, int64_t stop,
                           int64_t step);
/* The slice at `position`, without that dimension. */
AG_API ag_tensor *ag_select(ag_tensor *tensor, int dimension, int64_t position);
/* Broadcasts. A size of -1 keeps that dimension as it is. */
AG_API ag_tensor *ag_expand(ag_tensor *tensor, ag_dims shape);
/* Inserts a dimension of size 1. */
AG_API ag_tensor *ag_unsqueeze(ag_tensor *tensor, int dimension);
/* Removes the dimension if its size is 1. */
AG_API ag_tensor *ag_squeeze(ag_tensor *tensor, int dimension);

/* ---- Copies. All but ag_clone return an alias when there is nothing to change. */

AG_API ag_tensor *ag_clone(ag_tensor *tensor);
AG_API ag_tensor *ag_contiguous(ag_tensor *tensor); /* row-major, with no gaps */
AG_API ag_tensor *ag_cast(ag_tensor *tensor, ag_dtype dtype);
AG_API ag_tensor *ag_to(ag_tensor *tensor, ag_device *device); /* waits for the old device */

/* ---- Reading. These wait for the device. */

/* Writes the elements in row-major order. `bytes` must be exactly their size. */
AG_API ag_status ag_read(ag_tensor *tensor, void *destination, size_t bytes);
/* The value of a tensor of one element, or NaN on failure. */
AG_API double ag_item(ag_tensor *tensor);
/* Prints the values and the device, then a newline. Large tensors are abridged. */
AG_API ag_status ag_print(ag_tensor *tensor, FILE *file);

#endif
