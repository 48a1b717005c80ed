/* The tiles that a search chooses among. */
#ifndef ANYGPU_KERNELS_TILING_CANDIDATES_H
#define ANYGPU_KERNELS_TILING_CANDIDATES_H

#include "kernels/tiling.h"

struct candidates {
    struct weight items[MAX_WEIGHTS + MAX_LISTED_TILES];
    int count;
};

/* The method's tiles that the profile has weights for, and then the rest of those that are
 * `listed`. Any that are switched off are left out. */
static inline void list_candidates(const struct profile *profile, const struct operation *operation,
                                   enum method method, const struct tile_shape *listed,
                                   struct candidates *candidates) {
    candidates->count = 0;
    for (int i = 0; i < profile->weight_count; i++) {
        const struct weight *weight = &profile->weights[i];
        if (weight->form.primitive == operation->primitive &&
            weight->form.dtype == operation->dtype && weight->form.method == (int)method &&
            weight->percent != SWITCHED_OFF)
            candidates->items[candidates->count++] = *weight;
    }
    for (; listed->threads; listed++) {
        struct weight plain = {name_form(operation, method, *listed), UNWEIGHTED};
        if (weight_of(profile, &plain.form) == UNWEIGHTED)
            candidates->items[candidates->count++] = plain;
    }
}

#endif
