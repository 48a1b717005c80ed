/* What a machine has found out about its own GPUs. Each GPU and route has up to two files of text:
 * the tuning from `anygpu tune`, and the faults from `anygpu doctor --thorough`. */
#ifndef ANYGPU_ROUTES_STORED_PROFILE_H
#define ANYGPU_ROUTES_STORED_PROFILE_H

#include "base/user_files.h"
#include "routes/routes.h"

/* The family that ANYGPU_FAMILY names, or else the device's own. */
ag_status starting_family(const ag_device *device, enum family *family);

/* These two change `profile` by what is stored. A file that is damaged, or is for another driver,
 * is ignored with a notice. The first returns whether it found one; the second, the faulty
 * capabilities. */
bool load_tuning(const ag_device *device, struct profile *profile);
capability_set load_faults(const ag_device *device, struct profile *profile);

/* `profile` has adopted the `family`. It may differ from that in its weights and in integer
 * settings. */
ag_status store_tuning(const ag_device *device, enum family family, const struct profile *profile,
                       char path[PATH_CAPACITY]);
/* Stores the forms that `profile` has switched off. With no fault, it removes the file. */
ag_status store_faults(const ag_device *device, const struct profile *profile,
                       capability_set faulty, char path[PATH_CAPACITY]);

#endif
