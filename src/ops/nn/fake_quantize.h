/* Fake quantization, for training that is aware of it: floats are rounded to the levels that
 * integers would give them. The results are those of PyTorch's CPU. */
#ifndef ANYGPU_OPS_NN_FAKE_QUANTIZE_H
#define ANYGPU_OPS_NN_FAKE_QUANTIZE_H

#include "ops/core/frame.h"

struct levels {
    const struct view *scale, *zero_point; /* numbers, or tensors that broadcast to the input */
    int64_t lowest, highest;
    const struct view *enabled; /* where it is zero the input passes unchanged; or NULL */
};

/* Gives the rounded input, and a mask of the elements that were within range. */
void op_fake_quantize(struct frame *, const struct view *input, const struct levels *,
                      const struct view *results[2]);

/* The levels with a zero point that is learned: it is rounded, and brought within their range. For
 * the gradients of a whole tensor's levels, PyTorch adds a half and `truncates`. */
struct levels op_learned_levels(struct frame *, struct levels, bool truncates);
/* The gradients of the input, the scale and the zero point. The last two are times `factor`. */
void op_fake_quantize_gradients(struct frame *, const struct view *gradient,
                                const struct view *input, const struct levels *, double factor,
                                const struct view *results[3]);

/* Moving averages of a tensor's least and greatest values. They broadcast to it. */
struct observer {
    const struct view *minimum, *maximum, *enabled;
    double momentum;
    bool is_symmetric;
};

/* Updates the observer in place, and then the scale and the zero point to cover its range. */
void op_observe(struct frame *, const struct view *input, const struct observer *,
                const struct levels *);

#endif
