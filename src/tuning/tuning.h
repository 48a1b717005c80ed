/* Trying a GPU's kernels on the GPU itself: for whether they are right, and for which are fastest.
 * Both leave the device with the profile that they found. No other thread may be using it. */
#ifndef ANYGPU_TUNING_TUNING_H
#define ANYGPU_TUNING_TUNING_H

#include "routes/stored_profile.h"
#include "tuning/layers.h"

/* Is told what share of the work is done. */
typedef void progress_function(double done);

struct verdict {
    int forms;                /* that were compared with the CPU */
    int switched_off;         /* forms and capabilities */
    const char *wrong;        /* the name of a layer that nothing could put right, or NULL */
    char path[PATH_CAPACITY]; /* where the faults are stored, if there are any */
};

/* thorough.c: runs the layers with each of the profile's tiles, and compares them with the CPU. */
ag_status check_thoroughly(ag_device *device, const struct layer *layers,
                           progress_function *progress, struct verdict *verdict);

struct tuning {
    int candidates;  /* that were timed */
    int kept, wrong; /* of those that were faster */
    bool was_cut_short;
    enum family family;
    double time_shares[SUBJECT_COUNT][2]; /* of the starting profile's, in float32 and in float16 */
    char path[PATH_CAPACITY];
};

/* tune.c: looks for the profile under which the layers are fastest, for about so many seconds. */
ag_status tune(ag_device *device, const struct layer *layers, double seconds,
               progress_function *progress, struct tuning *tuning);

#endif
