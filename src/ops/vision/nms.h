/* Non-maximum suppression of boxes, each given as left, top, right and bottom. */
#ifndef ANYGPU_OPS_VISION_NMS_H
#define ANYGPU_OPS_VISION_NMS_H

#include "ops/core/frame.h"

/* The positions of the boxes that remain, best first, when each in turn removes the worse ones
 * whose intersection with it, over their union, exceeds `threshold`. It waits. */
const struct view *op_nms(struct frame *, const struct view *boxes, const struct view *scores,
                          double threshold);

#endif
