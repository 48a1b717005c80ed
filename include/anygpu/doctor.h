/* What `anygpu doctor` and `anygpu tune` do. */
#ifndef ANYGPU_DOCTOR_H
#define ANYGPU_DOCTOR_H

#include "anygpu/status.h"

#include <stdbool.h>

/* Opens, tests and times every device, which takes a few seconds. Calls `receive` once with the
 * report, as lines of text or as JSON; it is UTF-8, and lasts only for that call.
 *
 * Returns AG_OK if the default device works. If it does not, the report still comes, and says why.
 * Only a lack of host memory leaves `receive` uncalled. */
AG_API ag_status ag_doctor(bool as_json, void (*receive)(const char *report));

/* The next two change the default device's profile, and store it for later runs with that GPU and
 * driver. No other thread may use the device meanwhile. They tell `progress`, unless it is NULL,
 * what share of the work is done. */

/* Like ag_doctor, but it first compares the default device's kernels with the CPU's, which takes a
 * minute or more, and switches off those that are wrong. It fails if that leaves a result wrong. */
AG_API ag_status ag_doctor_thorough(bool as_json, void (*receive)(const char *report),
                                    void (*progress)(double done));

/* Measures which kernels are fastest on the default device, for about two minutes. On success it
 * calls `receive` once, with a report for people. */
AG_API ag_status ag_tune(void (*receive)(const char *report), void (*progress)(double done));

#endif
