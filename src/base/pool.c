#include "base/pool.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/system.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Each thread starts on its own stretch of the tasks, so that from one kernel to the next it meets
 * the data that is already in its cache. Then it helps the others. */
struct member {
    alignas(CACHE_LINE) _Atomic int64_t next_task;
    int64_t end_task;
    struct pool *pool;
    bool has_thread;
    pthread_t thread;
};

struct pool {
    int thread_count;
    unsigned forks; /* when its threads were started */
    pool_task *task;
    void *context;
    atomic_uint job;     /* changes whenever there is something new to look at */
    atomic_bool open;    /* the job's fields are valid */
    atomic_bool closing; /* the pool is being destroyed */
    atomic_int working, sleeping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct member members[];
};

static void take_tasks(struct pool *pool, int thread) {
    for (int turn = 0; turn < pool->thread_count; turn++) {
        struct member *owner = &pool->members[(thread + turn) % pool->thread_count];
        while (owner->next_task < owner->end_task) {
            int64_t task = owner->next_task++;
            if (task < owner->end_task)
                pool->task(pool->context, task, thread);
        }
    }
}

static void await_job(struct pool *pool, unsigned seen) {
    for (struct spin spin = {0}; spin_again(&spin);)
        if (pool->job != seen)
            return;
    pthread_mutex_lock(&pool->lock);
    pool->sleeping++;
    while (pool->job == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleeping--;
    pthread_mutex_unlock(&pool->lock);
}

static void announce_job(struct pool *pool) {
    pool->job++;
    if (pool->sleeping) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void *serve(void *argument) {
    struct member *member = argument;
    struct pool *pool = member->pool;
    for (unsigned seen = 0;;) {
        await_job(pool, seen);
        seen = pool->job;
        if (pool->closing)
            return NULL;
        pool->working++;
        if (pool->open)
            take_tasks(pool, (int)(member - pool->members));
        pool->working--;
    }
}

static unsigned forks; /* between the first process and this one */
static void count_fork(void) { forks++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static ag_status start_threads(struct pool *pool) {
    pool->forks = forks;
    pool->working = pool->sleeping = 0;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    ag_status status = AG_OK;
    for (int thread = 1; thread < pool->thread_count; thread++) {
        struct member *member = &pool->members[thread];
        member->pool = pool;
        if (status == AG_OK)
            status = thread_start(&member->thread, serve, member);
        member->has_thread = status == AG_OK;
    }
    return status;
}

ag_status pool_create(int thread_count, struct pool **created) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    size_t bytes = sizeof(struct pool) + (size_t)thread_count * sizeof(struct member);
    struct pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (!pool)
        return FAIL_HOST_MEMORY();
    memset(pool, 0, bytes);
    pool->thread_count = thread_count;
    ag_status status = start_threads(pool);
    if (status == AG_OK)
        *created = pool;
    else
        pool_destroy(pool);
    return status;
}

void pool_run(struct pool *pool, int64_t task_count, pool_task *task, void *context) {
    if (task_count == 1 || pool->thread_count == 1) {
        for (int64_t number = 0; number < task_count; number++)
            task(context, number, 0);
        return;
    }
    /* A forked child has none of the threads. If it cannot start some, the others do their share.
     */
    if (pool->forks != forks)
        (void)!start_threads(pool);
    pool->task = task;
    pool->context = context;
    for (int thread = 0; thread < pool->thread_count; thread++) {
        struct member *member = &pool->members[thread];
        atomic_store_explicit(&member->next_task, task_count * thread / pool->thread_count,
                              memory_order_relaxed);
        member->end_task = task_count * (thread + 1) / pool->thread_count;
    }
    pool->open = true;
    announce_job(pool);
    take_tasks(pool, 0);

    /* Threads that wake after this find the job closed, so nobody waits for a sleeper. */
    pool->open = false;
    for (struct spin spin = {0}; pool->working;)
        spin_again(&spin);
}

void pool_destroy(struct pool *pool) {
    if (!pool)
        return;
    pool->closing = true;
    announce_job(pool);
    for (int thread = 1; thread < pool->thread_count; thread++)
        if (pool->members[thread].has_thread)
            pthread_join(pool->members[thread].thread, NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->wake);
    free(pool);
}
