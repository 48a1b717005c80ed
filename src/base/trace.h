/* The Chrome trace that ANYGPU_TRACE asks for. Any thread may call these. */
#ifndef ANYGPU_BASE_TRACE_H
#define ANYGPU_BASE_TRACE_H

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool trace_is_open;

static inline bool tracing(void) {
    return atomic_load_explicit(&trace_is_open, memory_order_relaxed);
}

/* Opens the file if one is asked for and none is open. */
ag_status trace_open(void);

struct span {
    const char *category, *name;
    double start, end;     /* of clock_seconds */
    const char *device;    /* on whose row it goes, or NULL for the calling thread's */
    const char *arguments; /* members of a JSON object, or NULL */
};

void trace_write(const struct span *span);
/* Leaves the file whole, as it also is at exit. */
void trace_flush(void);

#endif
