#include "ops/math/fft.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/routines.h"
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

/* Computes e^(-2 pi i steps / period), or its conjugate, for steps from 0 up to the period. The
 * angle is first brought within half a turn in integers, which is exact. */
static pair rotations(struct frame *frame, const struct view *steps, int64_t period, ag_dtype dtype,
                      bool inverse) {
    steps =
        OP(frame, sub_scaled, steps, OP(frame, gt, steps, INTEGER(period / 2)), INTEGER(period));
    const struct view *half_turns =
        OP_AS(frame, dtype, div, steps, REAL((inverse ? 0.5 : -0.5) * (double)period));
    return (pair){OP(frame, cos_pi, half_turns), OP(frame, sin_pi, half_turns)};
}

/* The [rows, columns] twiddle factors, whose steps are the row's number times the column's. */
static pair twiddles(struct frame *frame, const struct view *beside, int64_t rows, int64_t columns,
                     int64_t period, bool inverse) {
    const struct view *steps = OP(frame, mul, op_ramp(frame, SIZES(rows, 1), 1),
                                  op_count_to(frame, beside, AG_INT64, columns));
    return rotations(frame, steps, period, beside->dtype, inverse);
}

/* ---- Transforms along the middle dimension of [outer, length, inner] */

/* The most points that shared memory holds twice. */
static int64_t longest_in_scratch(const struct view *part) {
    return part->dtype == AG_FLOAT64 ? 1024 : 2048;
}

static bool fits_scratch(const struct view *part, int64_t length) {
    if (length > longest_in_scratch(part))
        return false;
    for (int factor = 2; factor <= view_profile(part)->fft_largest_prime; factor++)
        while (length % factor == 0)
            length /= factor;
    return length == 1;
}

static pair in_scratch(struct frame *frame, pair z, int features) {
    const int64_t *sizes = z.real->layout.sizes;
    int64_t length = sizes[1], most = longest_in_scratch(z.real);
    bool is_real = features & ROUTINE_REAL_SIGNAL;
    int64_t period = is_real ? 2 * length : length, size = 2 * length <= most ? most / 2 : most;
    pair powers = rotations(frame, op_count_to(frame, z.real, AG_INT64, period), period,
                            z.real->dtype, features & ROUTINE_BACKWARDS);
    struct stream *stream = view_stream(z.real);
    const struct view *roots = op_empty(frame, stream, z.real->dtype, SIZES(1, 1, period, 2));
    op_copy_into(frame, op_select(frame, roots, 3, 0), powers.real);
    op_copy_into(frame, op_select(frame, roots, 3, 1), powers.imaginary);
    const struct view *spectra =
        op_empty(frame, stream, z.real->dtype, SIZES(sizes[0], length + is_real, sizes[2], 2));
    z = transposed(frame, z, 1, 2);
    queue_routine(frame,
                  &(struct routine){PRIMITIVE_FOURIER, .features = features | ROUTINE_COMPLEX,
                                    .tasks = divide_up(sizes[0] * sizes[2], size / length),
                                    .rounds = 4096, .team = (int)size / 8, .size = (int)size,
                                    .first = 1 << log2_up(divide_up(length, 8)),
                                    .inputs = {z.real, z.imaginary, roots},
                                    .outputs = {op_transpose(frame, spectra, 1, 2)}});
    return (pair){op_select(frame, spectra, 3, 0), op_select(frame, spectra, 3, 1)};
}

/* NOLINTBEGIN(misc-no-recursion): each level divides the length, or makes it a power of two */
static pair transform(struct frame *frame, pair z, bool inverse);

static pair with_trailing(struct frame *frame, pair z) {
    return (pair){op_with_trailing(frame, z.real, 1), op_with_trailing(frame, z.imaginary, 1)};
}

/* One step of Cooley and Tukey's: transforms of two factors of the length, with twiddles between.
 */
static pair by_factor(struct frame *frame, pair z, int64_t factor, bool inverse) {
    struct layout shape = z.real->layout;
    int64_t outer = shape.sizes[0], rest = shape.sizes[1] / factor, inner = shape.sizes[2];
    const struct layout *split = SIZES(outer, factor, rest, inner);
    pair turns =
        with_trailing(frame, twiddles(frame, z.real, factor, rest, factor * rest, inverse));
    z = transform(frame, reshaped(frame, z, SIZES(outer, factor, rest * inner)), inverse);
    z = product(frame, reshaped(frame, z, split), turns);
    z = transform(frame, reshaped(frame, z, SIZES(outer * factor, rest, inner)), inverse);
    return reshaped(frame, transposed(frame, reshaped(frame, z, split), 1, 2), &shape);
}

static const struct view *padded(struct frame *frame, const struct view *part, int64_t length) {
    const int64_t *sizes = part->layout.sizes;
    return op_slice_gradient(frame, part, SIZES(sizes[0], length, sizes[2]),
                             (struct slice){1, 0, sizes[1], 1});
}

/* Bluestein's method, for large primes: a convolution with a chirp. */
static pair by_chirp(struct frame *frame, pair z, bool inverse) {
    int64_t length = z.real->layout.sizes[1], wide = (int64_t)1 << log2_up(2 * length - 1);
    ag_dtype dtype = z.real->dtype;
    const struct view *places = op_arange(frame, view_stream(z.real), AG_INT64, SIZES(1, wide, 1));
    const struct view *squares =
        OP(frame, square, OP(frame, minimum, places, OP(frame, sub, INTEGER(wide), places)));
    squares = OP(frame, unsigned_remainder, squares, INTEGER(2 * length));
    pair chirp =
        rotations(frame, op_narrow(frame, squares, 1, 0, length), 2 * length, dtype, inverse);
    pair filter = transform(frame, rotations(frame, squares, 2 * length, dtype, !inverse), false);

    z = product(frame, z, chirp);
    z = transform(frame, (pair){padded(frame, z.real, wide), padded(frame, z.imaginary, wide)},
                  false);
    z = transform(frame, product(frame, z, filter), true);
    z = (pair){op_narrow(frame, z.real, 1, 0, length), op_narrow(frame, z.imaginary, 1, 0, length)};
    return product(frame, product(frame, z, chirp), (pair){REAL(1 / (double)wide), REAL(0)});
}

static pair transform(struct frame *frame, pair z, bool inverse) {
    if (frame_failed(frame))
        return (pair){&failed_view, &failed_view};
    int64_t length = z.real->layout.sizes[1];
    if (fits_scratch(z.real, length))
        return in_scratch(frame, z, inverse ? ROUTINE_BACKWARDS : 0);
    /* The first transforms go across memory, so a workgroup should have several neighbours. */
    for (int64_t factor = longest_in_scratch(z.real) / 16; factor > 1; factor--)
        if (length % factor == 0 && fits_scratch(z.real, factor))
            return by_factor(frame, z, factor, inverse);
    return by_chirp(frame, z, inverse);
}
/* NOLINTEND(misc-no-recursion) */

/* The unscaled transform along one dimension. A real signal may want just half of it. */
static pair transform_along(struct frame *frame, pair signal, int dimension, bool inverse,
                            bool is_halved) {
    if (!frame_require_float(frame, signal.real, "signal"))
        return signal;
    struct layout shape = signal.real->layout;
    int64_t length = shape.sizes[dimension], kept = is_halved ? length / 2 + 1 : length;
    const struct layout *lines = SIZES(term_count(&shape, (1u << dimension) - 1), length,
                                       term_count(&shape, ~0u << (dimension + 1)));
    shape.sizes[dimension] = kept;
    const struct view *real = op_reshape(frame, signal.real, lines);
    if (is_halved && !inverse && length % 2 == 0 && fits_scratch(real, length / 2)) {
        pair halves = {op_slice(frame, real, (struct slice){1, 0, length, 2}),
                       op_slice(frame, real, (struct slice){1, 1, length, 2})};
        return reshaped(frame, in_scratch(frame, halves, ROUTINE_REAL_SIGNAL), &shape);
    }
    const struct view *imaginary =
        signal.imaginary->kind == VIEW_NUMBER
            ? op_expand(frame,
                        op_full(frame, view_stream(real), real->dtype, SIZES(1), signal.imaginary),
                        lines)
            : op_reshape(frame, signal.imaginary, lines);
    pair spectra = transform(frame, (pair){real, imaginary}, inverse);
    return reshaped(frame,
                    (pair){op_narrow(frame, spectra.real, 1, 0, kept),
                           op_narrow(frame, spectra.imaginary, 1, 0, kept)},
                    &shape);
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
        signal = transform_along(frame, signal, dimension, fft->inverse,
                                 dimension == last && fft->one_sided);
        points *= (double)length;
    }
    if (fft->normalization == 0)
        return signal;
    const struct view *scale = REAL(pow(points, -0.5 * fft->normalization));
    signal.real = OP(frame, mul, signal.real, scale);
    signal.imaginary = OP(frame, mul, signal.imaginary, scale);
    return signal;
}
