/* RoI align: pooling of regions of interest, each given as left, top, right and bottom. */
#ifndef ANYGPU_OPS_VISION_ROI_ALIGN_H
#define ANYGPU_OPS_VISION_ROI_ALIGN_H

#include "ops/core/frame.h"

/* Each region is cut into bins, and each bin is the mean of bilinear samples. */
struct roi_align {
    const struct view *boxes; /* [count, 5]: an image's number, then a box */
    double scale;             /* from their coordinates to pixels */
    int64_t bins[2];          /* down and across */
    int64_t samples;          /* along a bin's side; 0 or less is one for each pixel, which waits */
    bool centres_pixels;      /* a pixel's centre is at its coordinates plus a half */
};

const struct view *op_roi_align(struct frame *, const struct view *images,
                                const struct roi_align *);
const struct view *op_roi_align_gradient(struct frame *, const struct view *gradient,
                                         const struct layout *images, const struct roi_align *);

#endif
