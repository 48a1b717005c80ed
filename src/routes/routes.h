/* Finding devices, and choosing the default. A route is one back end on one device. */
#ifndef ANYGPU_ROUTES_ROUTES_H
#define ANYGPU_ROUTES_ROUTES_H

#include "backends/backends.h"
#include "routes/chosen.h"
#include "stream/stream.h"

enum { DEVICE_NAME_CAPACITY = 32 };

struct route {
    const char *name;
    ag_status (*open)(struct backend_request *, struct backend **);
    bool is_gpu;
};

struct ag_device {
    struct stream *stream;
    const char *route;
    int number;
    bool is_gpu;
    char name[DEVICE_NAME_CAPACITY];
    capability_set claimed; /* by the driver */
    capability_set failed;  /* of those, the ones that the self-test or the doctor switched off */
    bool is_tuned;
    ag_device *older; /* the open devices form a list that only grows */
};

/* choosing.c */
ag_status routes_open(const char *name, ag_device **device);
ag_status routes_default(ag_device **device);
void routes_set_default(ag_device *device);

/* routes.c. The routes in order of preference, which ends with the CPU. NULL after that. */
const struct route *routes_at(int position);
/* Opens a device, or finds it open, and leaves the route's own words on a failure. */
ag_status routes_try(const struct route *, struct backend_request *, ag_device **device);
void routes_name_device(const struct route *, int number, char name[DEVICE_NAME_CAPACITY]);

void routes_seed(uint64_t seed);
/* stream_flush_if_due, on every open device. */
ag_status routes_flush_if_due(void);

/* Gives a device a profile, and the capabilities that have not failed and that the profile uses. No
 * other thread may be using the device. */
ag_status routes_apply_profile(ag_device *device, const struct profile *profile);

/* self_test.c: runs kernels whose results drivers have been known to get wrong. It switches off
 * the capabilities and the large tiles that fail, and fails if the baseline does. */
ag_status self_test(struct stream *stream, capability_set *failed);

#endif
