/* Queues primitives whose arguments have been checked. Empty operands, an output that overlaps an
 * input, and the splitting of long sums are dealt with here, once. */
#ifndef ANYGPU_STREAM_PRIMITIVES_H
#define ANYGPU_STREAM_PRIMITIVES_H

#include "stream/generator.h"
#include "stream/stream.h"

/* The profile of a view's device. A view without one, as after a failure, gets the default. */
static inline const struct profile *view_profile(const struct view *view) {
    return view->storage ? &stream_backend(view_stream(view))->profile : profile_of(FAMILY_OTHER);
}

/* Copies `source` before returning. The output is contiguous. */
ag_status primitive_upload(const char *name, const struct view *output, const void *source);
/* Waits. The input is contiguous. */
ag_status primitive_download(const char *name, void *destination, const struct view *input);

/* The inputs are converted to `dtype`, and the result to the output's. Where the output repeats an
 * element, the last value is the one that stays. */
ag_status primitive_map(const char *name, enum function function, ag_dtype dtype,
                        const struct view *output, const struct view *const *inputs);

ag_status primitive_draw(const struct draw *draw);

/* The outputs of the remaining primitives share no storage with their inputs. */

/* An index that is out of range gives zero. It is also the fault `check`, unless that is NULL. */
ag_status primitive_gather(const char *name, const struct view *output, const struct view *source,
                           int dimension, const struct view *index, const struct fault *check);

/* The index has the output's rank, and the values broadcast to it. One that is out of range is
 * passed over. Values that meet in one element must be equal. */
ag_status primitive_scatter(const char *name, const struct view *output, int dimension,
                            const struct view *index, const struct view *values);

/* Accumulates in the output's dtype. The output lacks the reduced dimensions. */
ag_status primitive_reduce(const char *name, enum function function, const struct view *output,
                           const struct view *input, dimension_set reduced);

/* The record's operation needs no `splits`. */
ag_status primitive_anchor(struct record *record);

/* Into how many parts the back end cuts the sums of a reduction, a contraction or attention. */
int count_splits(const struct record *record);

/* Whether a vendor's library would do a contraction with these two factors and this result, or
 * attention with its five operands in memory. None is empty. */
bool library_claims(const struct stream *stream, const struct operation *operation,
                    const struct layout *layouts);

#endif
