#ifndef ANYGPU_BASE_HASH_H
#define ANYGPU_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* The two halves of the whole product, combined. Each of its bits depends on all of the factors'.
 */
static inline uint64_t folded_product(uint64_t left, uint64_t right) {
    __uint128_t product = (__uint128_t)left * right;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Stable across runs and machines, so it may name and check files. */
uint64_t hash_bytes(const void *bytes, size_t count);

#endif
