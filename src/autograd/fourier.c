/* Fourier transforms. Each is linear, so its gradient is its adjoint. */
#include "anygpu/linalg.h"
#include "autograd/call.h"
#include "ops/core/creation.h"
#include "ops/math/fft.h"

enum { UNSCALED, BY_LENGTH = 2 };

/* Along the last dimension, or the one before the parts. */
static const struct view *transformed(struct frame *frame, const struct view *input,
                                      struct fft settings) {
    bool is_real = settings.kind == FFT_REAL_TO_COMPLEX;
    int rank = input->layout.rank;
    if (input->dtype != AG_FLOAT32 && input->dtype != AG_FLOAT64)
        return frame_reject(frame, "the input must be float32 or float64");
    if (!is_real && (rank < 2 || input->layout.sizes[rank - 1] != 2))
        return frame_reject(frame, "a complex input has the shape [..., length, 2], not %s",
                            shape_text(&input->layout).text);
    settings.dimensions = AG_DIMS(rank - 2 + is_real), settings.one_sided = is_real;
    const struct view *zero = REAL(0);
    struct complex_pair values = {is_real ? input : op_select(frame, input, -1, 0),
                                  is_real ? zero : op_select(frame, input, -1, 1)};
    values = op_fft(frame, values, &settings);
    if (settings.kind == FFT_COMPLEX_TO_REAL)
        return op_contiguous(frame, values.real);
    const struct view *parts[] = {op_unsqueeze(frame, values.real, -1),
                                  op_unsqueeze(frame, values.imaginary, -1)};
    return frame_failed(frame) ? &failed_view
                               : op_concatenate(frame, parts, 2, parts[0]->layout.rank - 1);
}

/* How often each term of half a spectrum stands in the whole: once if it is its own mirror image.
 */
static const struct view *multiplicities(struct frame *frame, const struct view *beside,
                                         int64_t length) {
    const struct view *doubled =
        op_sequence(frame, view_stream(beside), AG_INT64, length / 2 + 1, INTEGER(0), INTEGER(2));
    const struct view *is_inner =
        OP(frame, ne, OP(frame, unsigned_remainder, doubled, INTEGER(length)), INTEGER(0));
    return op_unsqueeze(frame, OP(frame, add, op_cast(frame, is_inner, beside->dtype), REAL(1)), 1);
}

static const struct view *transform_gradient(struct frame *frame, const struct node *node,
                                             int input, const struct view *gradient) {
    struct fft adjoint = node->fft;
    const struct layout *shape = &node->inputs[input].shape;
    if (adjoint.kind == FFT_COMPLEX_TO_COMPLEX) {
        adjoint.inverse = !adjoint.inverse;
        return transformed(frame, gradient, adjoint);
    }
    if (adjoint.kind == FFT_REAL_TO_COMPLEX) {
        int64_t length = shape->sizes[shape->rank - 1];
        return transformed(
            frame, OP(frame, div, gradient, multiplicities(frame, gradient, length)),
            (struct fft){FFT_COMPLEX_TO_REAL, .inverse = true, .real_length = length});
    }
    const struct view *terms =
        transformed(frame, gradient, (struct fft){FFT_REAL_TO_COMPLEX, .normalization = BY_LENGTH});
    return op_slice_gradient(
        frame, OP(frame, mul, terms, multiplicities(frame, gradient, adjoint.real_length)), shape,
        (struct slice){shape->rank - 2, 0, adjoint.real_length / 2 + 1, 1});
}

static ag_tensor *transform(const char *name, ag_tensor *input, struct fft settings) {
    struct call call;
    if (!call_begin(&call, name, INPUTS(input)))
        return NULL;
    settings.normalization = settings.inverse ? BY_LENGTH : UNSCALED;
    const struct view *result = transformed(&call.frame, call_wide(&call, input), settings);
    struct node *node = call_record(&call, result, transform_gradient);
    if (node)
        node->fft = settings;
    return call_end(&call, result);
}

ag_tensor *ag_fft(ag_tensor *signal) {
    return transform("fft", signal, (struct fft){FFT_COMPLEX_TO_COMPLEX});
}

ag_tensor *ag_ifft(ag_tensor *spectrum) {
    return transform("ifft", spectrum, (struct fft){FFT_COMPLEX_TO_COMPLEX, .inverse = true});
}

ag_tensor *ag_rfft(ag_tensor *signal) {
    return transform("rfft", signal, (struct fft){FFT_REAL_TO_COMPLEX});
}

ag_tensor *ag_irfft(ag_tensor *spectrum, int64_t length) {
    return transform("irfft", spectrum,
                     (struct fft){FFT_COMPLEX_TO_REAL, .inverse = true, .real_length = length});
}
