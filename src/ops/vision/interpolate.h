/* Resizing [batch, channels, ...] after its first two dimensions. Only the sizes of `shape` and
 * `input` matter. */
#ifndef ANYGPU_OPS_VISION_INTERPOLATE_H
#define ANYGPU_OPS_VISION_INTERPOLATE_H

#include "ops/core/frame.h"

enum { FIRST_RESAMPLED = 2 };

enum interpolation { NEAREST, NEAREST_CENTER, LINEAR, CUBIC };

struct resizing {
    enum interpolation interpolation;
    bool aligns_corners, antialiases;
    /* PyTorch's CPU has two ways to find the nearest source. The rough one works in float32
     * whatever the dtype, and for NEAREST ignores the factor where a size stays or doubles. */
    bool is_rough;
    double
        factors[3]; /* the enlargements that pick the sources, or 0 for the ratios of the sizes */
};

const struct view *op_interpolate(struct frame *, const struct view *input,
                                  const struct layout *shape, const struct resizing *);
const struct view *op_interpolate_gradient(struct frame *, const struct view *gradient,
                                           const struct layout *input, const struct resizing *);

/* The weight of a linear or cubic filter's tap, from its signed distance. */
const struct view *op_interpolation_weight(struct frame *, enum interpolation,
                                           const struct view *distance);
const struct view *op_interpolation_slope(struct frame *, enum interpolation,
                                          const struct view *distance);

#endif
