/* RoI pool: the maximum over each bin of a region of interest, whose edges are whole pixels. */
#ifndef ANYGPU_OPS_VISION_ROI_POOL_H
#define ANYGPU_OPS_VISION_ROI_POOL_H

#include "ops/core/frame.h"

struct roi_pool {
    const struct view *boxes; /* [count, 5]: an image's number, then left, top, right and bottom */
    double scale;             /* from their coordinates to pixels */
    int64_t bins[2];          /* down and across */
    /* op_roi_pool sets these: each maximum's int32 position in its plane, or -1 for an empty bin.
     */
    const struct view *positions;
};

/* It waits, to learn how large the bins are. */
const struct view *op_roi_pool(struct frame *, const struct view *images, struct roi_pool *);
const struct view *op_roi_pool_gradient(struct frame *, const struct view *gradient,
                                        const struct layout *images, const struct roi_pool *);

#endif
