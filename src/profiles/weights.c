#include "profiles/profile.h"

#include <string.h>

/* The count, if the form has no weight. */
static int position_of(const struct profile *profile, const struct form_name *form) {
    int position = 0;
    while (position < profile->weight_count &&
           memcmp(&profile->weights[position].form, form, sizeof *form) != 0)
        position++;
    return position;
}

int weight_of(const struct profile *profile, const struct form_name *form) {
    int position = position_of(profile, form);
    return position < profile->weight_count ? profile->weights[position].percent : UNWEIGHTED;
}

bool profile_weigh(struct profile *profile, const struct form_name *form, int percent) {
    int position = position_of(profile, form);
    if (position == MAX_WEIGHTS)
        return false;
    profile->weights[position] = (struct weight){*form, (int16_t)percent};
    profile->weight_count += position == profile->weight_count;
    return true;
}
