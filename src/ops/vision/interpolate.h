/* Interpolation of [batch, channels, ...] to other spatial sizes, as in PyTorch's interpolate. Only
 * the sizes of the `shape` and `input` layouts matter. */
#ifndef ANYGPU_OPS_VISION_INTERPOLATE_H
#define ANYGPU_OPS_VISION_INTERPOLATE_H

#include "ops/core/frame.h"

enum { FIRST_INTERPOLATED = 2 };

enum interpolation { NEAREST, NEAREST_CENTER, LINEAR, CUBIC };

struct interpolate_settings {
    enum interpolation interpolation;
    bool aligns_corners, antialiases;
    /* PyTorch's CPU has two ways to find the nearest source. If `is_rough`, the way is taken that
     * works in float32 whatever the dtype, and that for NEAREST ignores the scale factor where a
     * size stays or doubles. */
    bool is_rough;
    /* The scale factors that pick the sources, or 0 for the ratios of the sizes. */
    double factors[3];
};

const struct view *op_interpolate(struct frame *, const struct view *input,
                                  const struct layout *shape, const struct interpolate_settings *);
const struct view *op_interpolate_gradient(struct frame *, const struct view *gradient,
                                           const struct layout *input,
                                           const struct interpolate_settings *);

/* The weight of a linear or cubic filter's tap, from its signed distance. */
const struct view *op_interpolation_weight(struct frame *, enum interpolation,
                                           const struct view *distance);
const struct view *op_interpolation_derivative(struct frame *, enum interpolation,
                                               const struct view *distance);

#endif
