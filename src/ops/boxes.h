/* Boxes in images, each as left, top, right and bottom. */
#ifndef ANYGPU_OPS_BOXES_H
#define ANYGPU_OPS_BOXES_H

#include "ops/frame.h"

/* The positions of the boxes that remain, best first, when each in turn removes the worse ones
 * whose intersection with it, over their union, exceeds `threshold`. It waits. */
const struct view *op_suppress_overlaps(struct frame *, const struct view *boxes,
                                        const struct view *scores, double threshold);

/* Each region is cut into bins, and each bin is the mean of bilinear samples. */
struct regions {
    const struct view *boxes; /* [count, 5]: an image's number, then a box */
    double scale;             /* from their coordinates to pixels */
    int64_t bins[2];          /* down and across */
    int64_t samples;          /* along a bin's side; 0 or less is one for each pixel, which waits */
    bool centres_pixels;      /* a pixel's centre is at its coordinates plus a half */
};

const struct view *op_align_regions(struct frame *, const struct view *images,
                                    const struct regions *);
const struct view *op_align_regions_gradient(struct frame *, const struct view *gradient,
                                             const struct layout *images, const struct regions *);

#endif
