/* The Chrome trace that ANYGPU_TRACE asks for, or a profiler. Any thread may call these. */
#ifndef ANYGPU_BASE_TRACE_H
#define ANYGPU_BASE_TRACE_H

#include "base/error.h"
#include "base/span.h"

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool trace_is_wanted;

static inline bool tracing(void) {
    return atomic_load_explicit(&trace_is_wanted, memory_order_relaxed);
}

/* Opens the file if one is asked for and none is open. */
ag_status trace_open(void);

/* Spans go to the listener too, one at a time, until it is NULL again. A device starts or stops
 * timing its steps after its next wait. */
void trace_listen(void (*listener)(const struct span *));

void trace_write(const struct span *span);
/* Leaves the file whole, as it also is at exit. */
void trace_flush(void);

#endif
