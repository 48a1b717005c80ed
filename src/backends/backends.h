/* Opening each back end. A failure's message says why, and what to install. */
#ifndef ANYGPU_BACKENDS_BACKENDS_H
#define ANYGPU_BACKENDS_BACKENDS_H

#include "ir/backend.h"

/* A route numbers its devices from the most capable. Where `hardware_only`, a software driver is
 * not opened. `found` tells a device that cannot be used from one that is not there. */
struct backend_request {
    int number;
    bool hardware_only;
    bool found;
};

ag_status cpu_open(struct backend_request *request, struct backend **opened);
ag_status cuda_open(struct backend_request *request, struct backend **opened);
ag_status metal_open(struct backend_request *request, struct backend **opened);
ag_status vulkan_open(struct backend_request *request, struct backend **opened);

/* Where memory of the CPU back end lies. */
char *cpu_memory_bytes(struct memory *memory);

#endif
