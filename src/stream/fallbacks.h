/* The process's account of work that ran on the CPU instead of its GPU, under ANYGPU_FALLBACK. */
#ifndef ANYGPU_STREAM_FALLBACKS_H
#define ANYGPU_STREAM_FALLBACKS_H

#include "base/error.h"
#include "ir/fallback.h"

#include <stdbool.h>
#include <stdint.h>

/* Fails if the variable has a bad value. */
ag_status fallbacks_start(void);

/* Counts it against the operator `name`, and warns the first time. Fails if it is forbidden. */
ag_status fallbacks_note(const char *name, struct fallback fallback);

/* The operators in turn, from position 0. The name lives for ever; NULL past the last. */
const char *fallbacks_entry(int position, int64_t *count);

#endif
