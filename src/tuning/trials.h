/* What checking and tuning share: the forms that there are to try, and those that a layer has used.
 */
#ifndef ANYGPU_TUNING_TRIALS_H
#define ANYGPU_TUNING_TRIALS_H

#include "routes/routes.h"
#include "tuning/layers.h"

/* One of a profile's lists of tiles, with the primitives that take their tiles from it. */
struct tile_list {
    enum subject subject;
    enum method method;
    size_t offset;
    enum primitive first, last;
};

enum { TILE_LIST_COUNT = 15 };
extern const struct tile_list tile_lists[TILE_LIST_COUNT];

static inline const struct tile_shape *tiles_in(const struct profile *profile,
                                                const struct tile_list *list) {
    return (const struct tile_shape *)((const char *)profile + list->offset);
}

/* Whether a device with these capabilities would ever take a tile of the list for this dtype. */
bool list_applies(const struct tile_list *list, ag_dtype dtype, capability_set capabilities);

/* Weighs a tile for each of the list's primitives, but for any with which it is switched off. False
 * if that changes nothing. */
bool weigh_tile(struct profile *profile, const struct tile_list *list, ag_dtype dtype,
                struct tile_shape tile, int percent);

enum { MAX_SEEN_FORMS = 256 };

struct seen_forms {
    struct form_observer observer;
    struct form_name forms[MAX_SEEN_FORMS]; /* each once */
    int count;
    capability_set capabilities;
    uint64_t signature; /* of the forms, with how often each was used */
};

void seen_forms_clear(struct seen_forms *seen);

/* Runs the exercises under a profile. They are queued together, so that their kernels compile in
 * parallel. Their results last as long as the frame, unless `results` is NULL. */
void run_observed(struct frame *frame, ag_device *device, const struct profile *profile,
                  const struct exercise *exercises, int count, struct seen_forms *seen,
                  struct tensors *results);

/* timing.c: the shortest time of several, with the inputs already made. */
ag_status time_exercise(struct stream *stream, const struct exercise *exercise, double *seconds);

#endif
