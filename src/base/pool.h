/* A pool of threads that share numbered tasks. One thread at a time may call it. */
#ifndef ANYGPU_BASE_POOL_H
#define ANYGPU_BASE_POOL_H

#include "anygpu/status.h"

#include <stdint.h>

enum { POOL_MAX_THREADS = 256 };

/* `thread` is below the pool's thread count, and no two running tasks share it. */
typedef void pool_task(void *context, int64_t task, int thread);

struct pool;

/* The caller of pool_run counts as one of the threads. */
ag_status pool_create(int thread_count, struct pool **created);
void pool_run(struct pool *pool, int64_t task_count, pool_task *task, void *context);
void pool_destroy(struct pool *pool);

#endif
