/* Sampling a 2-d or 3-d input at the points of a grid, whose coordinates run from -1 to 1. */
#ifndef ANYGPU_OPS_VISION_GRID_SAMPLE_H
#define ANYGPU_OPS_VISION_GRID_SAMPLE_H

#include "ops/vision/interpolate.h"

enum beyond_edge { ZEROS_BEYOND, BORDER_BEYOND, REFLECTION_BEYOND };

struct grid_sample {
    const struct view *input; /* [batch, channels, ...] */
    const struct view *grid; /* [batch, ..., coordinates], of which the first runs along the input's
                                last dimension */
    enum interpolation interpolation;
    enum beyond_edge beyond;
    bool aligns_corners;
    bool counts_pixels; /* the grid holds positions in pixels instead */
};

const struct view *op_grid_sample(struct frame *, const struct grid_sample *);
/* The gradients of the input, if `of_input` is true, and of the grid. */
void op_grid_sample_gradients(struct frame *, const struct grid_sample *,
                              const struct view *gradient, bool of_input,
                              const struct view *results[2]);

#endif
