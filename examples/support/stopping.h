/* Lets a run save before a signal, or the loss of its output, ends it. */
#ifndef EXAMPLES_SUPPORT_STOPPING_H
#define EXAMPLES_SUPPORT_STOPPING_H

#include <stdbool.h>

/* From now on, printing to a closed pipe or descriptor only fails. Call it before opening a device.
 */
void outlive_output(void);

/* From now on, Ctrl-C, SIGTERM and SIGHUP only ask for a stop. They cut short a print that is
 * blocked, and the next could block again, so save first. Another Ctrl-C ends the program. */
void defer_stops(void);
bool is_stopping(void);

#endif
