#include "ops/math/fft.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/indexing/gather.h"
#include "stream/primitives.h"
#include "stream/storage.h"

#include <math.h>

typedef struct complex_pair pair;

static pair product(struct frame *frame, pair z, pair w) {
    return op_complex(frame, FUNCTION_mul, (const pair[]){z, w});
}

static pair reshaped(struct frame *frame, pair z, const struct layout *shape) {
    return (pair){op_reshape(frame, z.real, shape), op_reshape(frame, z.imaginary, shape)};
}

static pair transposed(struct frame *frame, pair z, int first, int second) {
    return (pair){op_transpose(frame, z.real, first, second),
                  op_transpose(frame, z.imaginary, first, second)};
}

/* Computes e^(-2 pi i steps / period), or its conjugate. Whole turns are first removed in integers,
 * which is exact. */
static pair rotations(struct frame *frame, const struct view *steps, int64_t period, ag_dtype dtype,
                      bool inverse) {
    steps =
        OP(frame, unsigned_remainder, OP(frame, add, steps, INTEGER(period / 2)), INTEGER(period));
    const struct view *half_turns =
        OP_AS(frame, dtype, div, OP(frame, sub, steps, INTEGER(period / 2)),
              REAL((inverse ? 0.5 : -0.5) * (double)period));
    return (pair){OP(frame, cos_pi, half_turns), OP(frame, sin_pi, half_turns)};
}

/* The [rows, columns] twiddle factors, whose steps are the row's number times the column's. */
static pair twiddles(struct frame *frame, const struct view *beside, int64_t rows, int64_t columns,
                     int64_t period, bool inverse) {
    const struct view *steps = OP(frame, mul, op_ramp(frame, SIZES(rows, 1), 1),
                                  op_count_to(frame, beside, AG_INT64, columns));
    return rotations(frame, steps, period, beside->dtype, inverse);
}

static int64_t factor_of(const struct profile *profile, int64_t length) {
    if (length <= profile->fft_direct_points)
        return length;
    for (int64_t factor = profile->fft_direct_points; factor > 1; factor--)
        if (length % factor == 0 && factor * factor <= length)
            return factor;
    for (int64_t factor = profile->fft_direct_points; factor <= profile->fft_largest_factor;
         factor++)
        if (length % factor == 0)
            return factor;
    return 0;
}

/* transform and the two functions that it calls work on [signals, length].
 * NOLINTBEGIN(misc-no-recursion): each level divides the length, or makes it a power of two */
static pair transform(struct frame *frame, pair z, int64_t signals, int64_t length, bool inverse);

/* One Cooley-Tukey step, which splits a transform into shorter ones of two factors of its length.
 */
static pair by_factor(struct frame *frame, pair z, int64_t signals, int64_t factor, int64_t rest,
                      bool inverse) {
    const struct view *beside = z.real;
    z = op_complex_matmul(frame, twiddles(frame, beside, factor, factor, factor, inverse),
                          reshaped(frame, z, SIZES(signals, factor, rest)));
    z = product(frame, z, twiddles(frame, beside, factor, rest, factor * rest, inverse));
    z = transform(frame, reshaped(frame, z, SIZES(signals * factor, rest)), signals * factor, rest,
                  inverse);
    return reshaped(frame,
                    transposed(frame, reshaped(frame, z, SIZES(signals, factor, rest)), 1, 2),
                    SIZES(signals, factor * rest));
}

static const struct view *padded(struct frame *frame, const struct view *part, int64_t signals,
                                 int64_t length) {
    return op_slice_gradient(frame, part, SIZES(signals, length),
                             (struct slice){1, 0, part->layout.sizes[1], 1});
}

/* Bluestein's method, for large primes: a convolution with a chirp. */
static pair by_chirp(struct frame *frame, pair z, int64_t signals, int64_t length, bool inverse) {
    int64_t wide = (int64_t)1 << log2_up(2 * length - 1);
    ag_dtype dtype = z.real->dtype;
    const struct view *places = op_arange(frame, view_stream(z.real), AG_INT64, SIZES(1, wide));
    const struct view *squares =
        OP(frame, square, OP(frame, minimum, places, OP(frame, sub, INTEGER(wide), places)));
    pair chirp =
        rotations(frame, op_narrow(frame, squares, 1, 0, length), 2 * length, dtype, inverse);
    pair filter =
        transform(frame, rotations(frame, squares, 2 * length, dtype, !inverse), 1, wide, false);

    z = product(frame, z, chirp);
    if (frame_failed(frame))
        return z;
    z = transform(
        frame,
        (pair){padded(frame, z.real, signals, wide), padded(frame, z.imaginary, signals, wide)},
        signals, wide, false);
    z = transform(frame, product(frame, z, filter), signals, wide, true);
    z = (pair){op_narrow(frame, z.real, 1, 0, length), op_narrow(frame, z.imaginary, 1, 0, length)};
    return product(frame, product(frame, z, chirp), (pair){REAL(1 / (double)wide), REAL(0)});
}

static pair transform(struct frame *frame, pair z, int64_t signals, int64_t length, bool inverse) {
    if (frame_failed(frame))
        return (pair){&failed_view, &failed_view};
    int64_t factor = factor_of(view_profile(z.real), length);
    if (factor == length)
        return op_complex_matmul(frame, z,
                                 twiddles(frame, z.real, length, length, length, inverse));
    return factor ? by_factor(frame, z, signals, factor, length / factor, inverse)
                  : by_chirp(frame, z, signals, length, inverse);
}
/* NOLINTEND(misc-no-recursion) */

/* The unscaled transform along one dimension. */
static pair transform_along(struct frame *frame, pair signal, int dimension, bool inverse) {
    if (signal.imaginary->kind == VIEW_NUMBER)
        signal.imaginary = op_full(frame, view_stream(signal.real), signal.real->dtype,
                                   &signal.real->layout, signal.imaginary);
    if (!frame_wrap_dimension(frame, &dimension, signal.real->layout.rank) ||
        !frame_require_float(frame, signal.real, "signal") || view_count(signal.real) <= 1)
        return signal;
    int64_t length = signal.real->layout.sizes[dimension],
            signals = view_count(signal.real) / length;
    pair lines = transposed(frame, signal, dimension, -1);
    pair spectra =
        transform(frame, reshaped(frame, lines, SIZES(signals, length)), signals, length, inverse);
    return transposed(frame, reshaped(frame, spectra, &lines.real->layout), dimension, -1);
}

/* The whole spectrum of a real signal of `length`, from its first length / 2 + 1 terms. */
static pair mirror_spectrum(struct frame *frame, pair half, int dimension, int64_t length) {
    int rank = half.real->layout.rank;
    if (!frame_wrap_dimension(frame, &dimension, rank) || rank == 0 || length < 1 ||
        half.real->layout.sizes[dimension] <= length / 2)
        return (pair){frame_reject(frame, "the spectrum is too short"), &failed_view};
    const struct view *places = op_count_to(frame, half.real, AG_INT64, length),
                      *mirrored = OP(frame, sub, INTEGER(length), places);
    const struct view *sources = OP(frame, minimum, places, mirrored);
    /* The terms that are their own mirror images must be real. */
    const struct view *signs =
        OP(frame, mul, OP(frame, sign, OP(frame, sub, mirrored, places)), OP(frame, sign, places));
    return (pair){op_index_select(frame, half.real, dimension, sources),
                  OP(frame, slope_gradient,
                     op_index_select(frame, half.imaginary, dimension, sources),
                     op_with_trailing(frame, signs, rank - 1 - dimension))};
}

static int wrapped_dimension(struct frame *frame, const struct layout *shape, int64_t listed) {
    int dimension = (int)clamped(listed, INT32_MIN, INT32_MAX);
    if (!frame_wrap_dimension(frame, &dimension, shape->rank))
        return 0;
    if (shape->rank == 0 || shape->sizes[dimension] == 0)
        frame_reject(frame, "dimension %d has no elements to transform", dimension);
    return dimension;
}

struct complex_pair op_fft(struct frame *frame, struct complex_pair signal, const struct fft *fft) {
    const struct layout *shape = &signal.real->layout;
    const int64_t *listed = fft->dimensions.values;
    int count = fft->dimensions.count;
    if (count < 1)
        return (pair){frame_reject(frame, "there must be a dimension to transform"), &failed_view};
    int last = wrapped_dimension(frame, shape, listed[count - 1]);
    double points = 1;
    for (int i = 0; i < count; i++) {
        /* The last dimension is halved before the other transforms, or restored after them. */
        int dimension = wrapped_dimension(
            frame, shape, listed[fft->kind == FFT_REAL_TO_COMPLEX ? count - 1 - i : i]);
        if (frame_failed(frame))
            return (pair){&failed_view, &failed_view};
        bool restores = fft->kind == FFT_COMPLEX_TO_REAL && dimension == last;
        int64_t length = restores ? fft->real_length : shape->sizes[dimension];
        if (restores)
            signal = mirror_spectrum(frame, signal, dimension, length);
        signal = transform_along(frame, signal, dimension, fft->inverse);
        if (dimension == last && fft->one_sided)
            signal = (pair){op_narrow(frame, signal.real, last, 0, length / 2 + 1),
                            op_narrow(frame, signal.imaginary, last, 0, length / 2 + 1)};
        points *= (double)length;
    }
    const struct view *scale = REAL(pow(points, -0.5 * fft->normalization));
    signal.real = OP(frame, mul, signal.real, scale);
    signal.imaginary = OP(frame, mul, signal.imaginary, scale);
    return signal;
}
