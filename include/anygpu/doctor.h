/* What `anygpu doctor` prints. */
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

#endif
