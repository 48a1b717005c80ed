/* Finds independent maps or reductions with one program, as when an optimizer updates each tensor
 * of a model. A back end may make one multi-tensor launch of them. This is a hint, so a chance
 * match of signatures does no harm. */
#include "stream/planner/graph.h"

#include "base/hash.h"

#include <stdlib.h>

/* A hash of the program, or 0 for a group that is always launched alone. */
static uint64_t signature_of(const struct group *group) {
    enum primitive primitive = group->operation.primitive;
    if (primitive != PRIMITIVE_MAP && primitive != PRIMITIVE_REDUCE)
        return 0;
    return hash_bytes(group->instructions,
                      (size_t)group->instruction_count * sizeof *group->instructions) +
           (uint64_t)group->domain.rank;
}

static int64_t points_of(const struct step *step) { return domain_points(&step->group.domain); }

static int by_signature_and_size(const void *left, const void *right) {
    const struct step *a = left, *b = right;
    if (a->signature != b->signature)
        return a->signature < b->signature ? -1 : 1;
    if (a->signature && points_of(a) != points_of(b))
        return points_of(a) < points_of(b) ? -1 : 1;
    return a->record - b->record;
}

static void gather_in_level(const struct profile *profile, struct step *steps, int count) {
    for (int i = 0; i < count; i++)
        steps[i].signature = signature_of(&steps[i].group);
    qsort(steps, (size_t)count, sizeof *steps, by_signature_and_size);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && steps[end].signature == steps[first].signature)
            end++;
        for (int i = first; i < end; i++)
            steps[i].group.multi_tensor =
                steps[i].signature && end - first >= profile->multi_tensor_members;
    }
}

void gather_multi_tensor_launches(const struct profile *profile, struct step *steps, int count) {
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && steps[end].level == steps[first].level)
            end++;
        if (end - first >= profile->multi_tensor_members)
            gather_in_level(profile, steps + first, end - first);
    }
}
