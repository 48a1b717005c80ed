#ifndef ANYGPU_BASE_HASH_H
#define ANYGPU_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Stable across runs and machines, so it may name and check files. */
uint64_t hash_bytes(const void *bytes, size_t count);

#endif
