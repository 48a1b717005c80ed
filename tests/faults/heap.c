#include "heap.h"

#include "faults.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static _Atomic int64_t blocks, bytes;

int64_t heap_blocks(void) { return blocks; }
int64_t heap_bytes(void) { return bytes; }

static void *counted(void *block, int sign) {
    if (block) {
        blocks += sign;
        bytes += sign * (int64_t)malloc_usable_size(block);
    }
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void *__wrap_malloc(size_t size) {
    return fault_is_due(HOST_MEMORY) ? NULL : counted(__real_malloc(size), 1);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fault_is_due(HOST_MEMORY) ? NULL : counted(__real_calloc(count, size), 1);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return fault_is_due(HOST_MEMORY) ? NULL : counted(__real_aligned_alloc(alignment, size), 1);
}

void *__wrap_realloc(void *block, size_t size) {
    return fault_is_due(HOST_MEMORY) ? NULL : counted(__real_realloc(counted(block, -1), size), 1);
}

char *__wrap_strdup(const char *text) {
    char *copy = __wrap_malloc(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

void __wrap_free(void *block) { __real_free(counted(block, -1)); }

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    return fault_is_due(HOST_MEMORY) ? EAGAIN
                                     : __real_pthread_create(thread, attributes, run, argument);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
