/* Non-maximum suppression of boxes, each given as left, top, right and bottom. */
#ifndef ANYGPU_OPS_VISION_NMS_H
#define ANYGPU_OPS_VISION_NMS_H

#include "ops/core/frame.h"

/* The positions of the boxes that remain, best first. Each box in turn removes the worse ones whose
 * intersection over union with it exceeds `threshold`. Waits for the device. */
const struct view *op_nms(struct frame *, const struct view *boxes, const struct view *scores,
                          double threshold);

#endif
