/* What the stream asks of a back end: memory, kernels and ordering. One thread at a time calls it,
 * except for `splits` and `claims`. */
#ifndef ANYGPU_IR_BACKEND_H
#define ANYGPU_IR_BACKEND_H

#include "base/error.h"
#include "ir/capabilities.h"
#include "ir/fallback.h"
#include "ir/group.h"
#include "profiles/profile.h"

#include <stdatomic.h>

enum { MEMORY_ALIGNMENT = 256 };

/* Kernels and copies can reach both. */
enum place { ON_DEVICE, ON_HOST, PLACE_COUNT };

/* One allocation from the driver. A back end extends it with what else it needs. */
struct memory {
    uint64_t address; /* as kernels see it, or 0; a multiple of MEMORY_ALIGNMENT */
    enum place place;
    char *mapped; /* as the host sees it, if the back end `maps_memory` */
};

struct binding {
    struct memory *memory; /* NULL for a ramp */
    int64_t offset;        /* bytes to the operand's first element */
};

static inline uint64_t binding_address(struct binding binding) {
    return binding.memory ? binding.memory->address + (uint64_t)binding.offset : 0;
}

/* A group on its way to being launched. */
struct preparation {
    const struct group *group;
    void *launcher;           /* the back end's own; NULL until prepared */
    struct fallback fallback; /* has a reason if a GPU's launcher will use the CPU */
};

/* Seconds, on a clock of the device's own. */
struct interval {
    double start, end;
};

struct form_observer {
    /* The name is NULL for a vendor's library. */
    void (*observe)(struct form_observer *, const struct form_name *, capability_set used);
};

struct backend {
    const struct backend_functions *functions;
    char description[256];
    char driver[128];        /* and its version */
    char notes[256];         /* what would make it faster, if anything */
    bool runs_on_host;       /* the CPU, or a software driver */
    bool shares_host_memory; /* its own is a part of the host's */
    bool submits_dearly;     /* a submission costs as much as many launches */
    bool
        exit_harms_parent; /* in a forked child, the driver's exit handlers end the parent's work */
    capability_set capabilities;
    /* The host can address all that it allocates. Any thread may allocate, and memory may be freed
     * while commands still use it. */
    bool maps_memory;
    enum family family;
    struct profile profile; /* the family's, unless it has been changed */
    int profile_changes;
    /* Unless it is NULL, a GPU tells this of each kernel that it prepares. */
    struct form_observer *observer;
    int peers;        /* the next so many devices of its route are of the same kind */
    int max_operands; /* of a group */
    int64_t memory_bytes, largest_allocation;
    int64_t workspace_bytes; /* of its memory, the most that it takes for itself */

    bool on_trial; /* the self-test is running, so a kernel that does not compile is a failure */
    bool timed;    /* submissions may be asked for their timing */
    /* Not 0 while the commands are a batch of a replay's. It is the same each time that batch
     * comes, and so, mostly, are they. */
    uint64_t replay_mark;
    _Atomic int64_t kernels, compiles, disk_cache_hits;

    /* Once commands may have been lost, no result can be trusted. `loss` is written first. */
    atomic_bool lost;
    struct failure loss;
};

/* Any thread may call it. */
static inline ag_status backend_check(const struct backend *backend) {
    return backend->lost ? failure_raise(&backend->loss) : AG_OK;
}

static inline bool backend_has_matrix_units(const struct backend *backend, ag_dtype dtype) {
    return backend->capabilities & dtypes[dtype].matrix_units;
}

struct backend_functions {
    /* Into how many parts the sums of a reduction, a contraction or attention are cut. `operands`
     * are the first three of its record; a packed product gives its factors, as if unpacked, and
     * its result. This fixes the order of summation, so it may depend on nothing but its arguments
     * and the device. */
    int (*splits)(const struct backend *, const struct operation *,
                  const struct layout *const *operands);
    /* Whether a vendor's library is to do this contraction. It too may depend on nothing else. */
    bool (*claims)(const struct backend *, const struct operation *, const struct layout *operands);

    /* How much of the device's memory the driver would let it have, the `held` bytes included. */
    int64_t (*budget)(struct backend *, int64_t held);
    ag_status (*allocate)(struct backend *, enum place, int64_t bytes, struct memory **);
    /* A little memory that the host can also address. After a wait it sees what kernels wrote. */
    ag_status (*allocate_mapped)(struct backend *, int64_t bytes, char **mapped, struct memory **);
    /* Unless the back end `maps_memory`, the device is idle when this is called. */
    void (*free)(struct backend *, struct memory *);

    /* Gives a launcher to each of these that has none. On failure, some are still without. */
    ag_status (*prepare)(struct backend *, struct preparation *const *, int count);
    void (*discard)(struct backend *, void *launcher);

    /* Commands between two barriers may run in any order, or together. */
    ag_status (*launch)(struct backend *, void *launcher, const struct binding *operands,
                        const union scalar *scalars);
    /* Has finished with `source` when it returns. */
    ag_status (*upload)(struct backend *, struct binding target, const void *source, int64_t bytes);
    /* Has filled `target` when the next wait returns. */
    ag_status (*download)(struct backend *, void *target, struct binding source, int64_t bytes);
    ag_status (*copy)(struct backend *, struct binding target, struct binding source,
                      int64_t bytes);
    void (*barrier)(struct backend *);

    /* Starts the commands so far. Blocks only if much is already in flight. A GPU has filled
     * `timing`, unless that is NULL, when the next wait returns. */
    ag_status (*submit)(struct backend *, struct interval *timing);
    ag_status (*wait)(struct backend *);

    void (*close)(struct backend *);
};

#endif
