#include "arrays.h"

#include <inttypes.h>
#include <string.h>

const char *const placement_names[] = {"contiguous", "offset", "strided", "transposed",
                                       "broadcast"};

struct array zeros(struct shape shape) {
    int64_t count = 1;
    for (int d = 0; d < shape.rank; d++)
        count *= shape.sizes[d];
    return (struct array){shape, count, scratch(count, sizeof(double))};
}

struct array random_reals(struct shape shape, double low, double high) {
    struct array array = zeros(shape);
    for (int64_t i = 0; i < array.count; i++)
        array.values[i] = (float)draw_between(low, high);
    return array;
}

struct array random_integers(struct shape shape, int low, int high) {
    struct array array = zeros(shape);
    for (int64_t i = 0; i < array.count; i++)
        array.values[i] = (double)(low + draw_below(high - low + 1));
    return array;
}

struct array vector_of(int64_t count, const double *values) {
    struct array array = zeros(SHAPE(count));
    memcpy(array.values, values, (size_t)count * sizeof *values);
    return array;
}

struct shape broadcast_of(struct shape first, struct shape second) {
    struct shape whole = first.rank > second.rank ? first : second;
    struct shape part = first.rank > second.rank ? second : first;
    for (int back = 1; back <= part.rank; back++)
        if (whole.sizes[whole.rank - back] == 1)
            whole.sizes[whole.rank - back] = part.sizes[part.rank - back];
    return whole;
}

int64_t broadcast_position(struct shape part, struct shape whole, int64_t position) {
    int64_t result = 0, stride = 1;
    for (int back = 1; back <= part.rank; back++) {
        int64_t own = part.sizes[part.rank - back], size = whole.sizes[whole.rank - back];
        result += position % size % own * stride;
        position /= size;
        stride *= own;
    }
    return result;
}

double *element(struct array array, int64_t first, int64_t second, int64_t third, int64_t fourth) {
    const int64_t *sizes = array.shape.sizes;
    return &array.values[((first * sizes[1] + second) * sizes[2] + third) * sizes[3] + fourth];
}

/* ---- To the device */

static size_t size_of(ag_dtype dtype) {
    return dtype == AG_INT64 || dtype == AG_FLOAT64   ? 8
           : dtype == AG_INT32 || dtype == AG_FLOAT32 ? 4
                                                      : 1;
}

static bool is_narrow(ag_dtype dtype) { return dtype == AG_FLOAT16 || dtype == AG_BFLOAT16; }

static ag_tensor *upload_as(struct array array, ag_dtype wanted) {
    ag_dtype dtype = is_narrow(wanted) ? AG_FLOAT32 : wanted;
    void *data = scratch(array.count, size_of(dtype));
    for (int64_t i = 0; i < array.count; i++) {
        if (dtype == AG_FLOAT32)
            ((float *)data)[i] = (float)array.values[i];
        else if (dtype == AG_FLOAT64)
            ((double *)data)[i] = array.values[i];
        else if (dtype == AG_INT64)
            ((int64_t *)data)[i] = (int64_t)array.values[i];
        else if (dtype == AG_INT32)
            ((int32_t *)data)[i] = (int32_t)array.values[i];
        else
            ((uint8_t *)data)[i] = (uint8_t)array.values[i];
    }
    ag_tensor *uploaded = ag_from_data(device, dtype, DIMS_OF(array.shape), data);
    return dtype == wanted ? uploaded : ag_cast(uploaded, wanted);
}

ag_tensor *upload(struct array array) { return upload_as(array, AG_FLOAT32); }

/* The elements lie `step` apart, after a gap of one. */
static ag_tensor *place_spaced(struct array array, ag_dtype dtype, int64_t step) {
    struct array stored = zeros(SHAPE(1 + array.count * step));
    for (int64_t i = 0; i < stored.count; i++)
        stored.values[i] = dtype == AG_FLOAT32 ? NAN : 99;
    for (int64_t i = 0; i < array.count; i++)
        stored.values[1 + i * step] = array.values[i];
    return ag_view(ag_slice(upload_as(stored, dtype), 0, 1, INT64_MAX, step), DIMS_OF(array.shape));
}

static ag_tensor *place_transposed(struct array array, ag_dtype dtype) {
    struct shape reversed = array.shape, order = array.shape;
    for (int d = 0; d < order.rank; d++) {
        order.sizes[d] = order.rank - 1 - d;
        reversed.sizes[d] = array.shape.sizes[order.sizes[d]];
    }
    struct array stored = zeros(reversed);
    for (int64_t i = 0; i < array.count; i++) {
        int64_t position = 0, rest = i;
        for (int d = 0; d < reversed.rank; rest /= reversed.sizes[d++])
            position = position * reversed.sizes[d] + rest % reversed.sizes[d];
        stored.values[position] = array.values[i];
    }
    return ag_permute(upload_as(stored, dtype), DIMS_OF(order));
}

static ag_tensor *place_broadcast(struct array array, ag_dtype dtype) {
    if (array.count <= 1)
        return upload_as(array, dtype);
    struct array slice = array;
    slice.count /= slice.shape.sizes[0];
    slice.shape.sizes[0] = 1;
    for (int64_t i = slice.count; i < array.count; i++)
        array.values[i] = array.values[i - slice.count];
    return ag_expand(upload_as(slice, dtype), DIMS_OF(array.shape));
}

ag_tensor *place(struct array array, ag_dtype dtype, enum placement placement) {
    switch (placement) {
    case OFFSET:
        return place_spaced(array, dtype, 1);
    case STRIDED:
        return place_spaced(array, dtype, 3);
    case TRANSPOSED:
        return place_transposed(array, dtype);
    case BROADCAST:
        return place_broadcast(array, dtype);
    default:
        return upload_as(array, dtype);
    }
}

/* ---- From the device */

static struct array download_for(ag_tensor *tensor, const char *file, int line) {
    ag_dims dims = ag_shape(tensor);
    if (dims.count < 0 || dims.count > ARRAY_RANK)
        fail_at(file, line, "there is no result to compare: %s", ag_error_message());
    struct shape shape = {dims.count};
    memcpy(shape.sizes, dims.values, (size_t)dims.count * sizeof *dims.values);
    struct array array = zeros(shape);

    if (is_narrow(ag_dtype_of(tensor)))
        tensor = ag_cast(tensor, AG_FLOAT32);
    ag_dtype dtype = ag_dtype_of(tensor);
    void *data = scratch(array.count, size_of(dtype));
    if (ag_read(tensor, data, (size_t)array.count * size_of(dtype)) != AG_OK)
        fail_at(file, line, "%s", ag_error_message());
    for (int64_t i = 0; i < array.count; i++)
        array.values[i] = dtype == AG_FLOAT32   ? (double)((float *)data)[i]
                          : dtype == AG_FLOAT64 ? ((double *)data)[i]
                          : dtype == AG_INT64   ? (double)((int64_t *)data)[i]
                          : dtype == AG_INT32   ? ((int32_t *)data)[i]
                                                : ((uint8_t *)data)[i];
    return array;
}

struct array download(ag_tensor *tensor) {
    return download_for(tensor, __FILE__, __LINE__);
}

static bool is_close(double actual, double expected, double tolerance) {
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

void check_close(ag_tensor *tensor, struct array expected, double tolerance, const char *file,
                 int line) {
    struct array actual = download_for(tensor, file, line);
    if (actual.shape.rank != expected.shape.rank)
        fail_at(file, line, "the rank is %d, not %d", actual.shape.rank, expected.shape.rank);
    for (int d = 0; d < actual.shape.rank; d++)
        if (actual.shape.sizes[d] != expected.shape.sizes[d])
            fail_at(file, line, "size %d is %" PRId64 ", not %" PRId64, d, actual.shape.sizes[d],
                    expected.shape.sizes[d]);
    for (int64_t i = 0; i < actual.count; i++)
        if (!is_close(actual.values[i], expected.values[i], tolerance))
            fail_at(file, line, "element %" PRId64 " of %" PRId64 " is %.9g, not %.9g", i,
                    actual.count, actual.values[i], expected.values[i]);
}

static struct shape batch_of(struct shape shape) {
    shape.rank = (int)larger(shape.rank - 2, 0);
    return shape;
}

struct array reference_product(struct array left, struct array right) {
    int left_rank = left.shape.rank, right_rank = right.shape.rank;
    int64_t rows = left_rank > 1 ? left.shape.sizes[left_rank - 2] : 1;
    int64_t columns = right_rank > 1 ? right.shape.sizes[right_rank - 1] : 1;
    int64_t depth = left.shape.sizes[left_rank - 1];
    struct shape batch = broadcast_of(batch_of(left.shape), batch_of(right.shape)), shape = batch;
    if (left_rank > 1)
        shape.sizes[shape.rank++] = rows;
    if (right_rank > 1)
        shape.sizes[shape.rank++] = columns;

    struct array result = zeros(shape);
    for (int64_t line = 0; line * columns < result.count; line++) {
        int64_t left_matrix = broadcast_position(batch_of(left.shape), batch, line / rows);
        int64_t right_matrix = broadcast_position(batch_of(right.shape), batch, line / rows);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t column = 0; column < columns; column++)
                result.values[line * columns + column] +=
                    left.values[(left_matrix * rows + line % rows) * depth + k] *
                    right.values[(right_matrix * depth + k) * columns + column];
    }
    return result;
}

struct array rounded_to(ag_dtype dtype, struct array array) {
    if (!is_narrow(dtype))
        return array;
    int digits = dtype == AG_FLOAT16 ? 11 : 8, exponent;
    struct array rounded = zeros(array.shape);
    for (int64_t i = 0; i < array.count; i++) {
        double significand = nearbyint(ldexp(frexp(array.values[i], &exponent), digits));
        rounded.values[i] = ldexp(significand, exponent - digits);
    }
    return rounded;
}
