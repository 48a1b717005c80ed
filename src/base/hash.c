/* The engine has its own hash, so that building it on a Mac takes nothing but Apple's tools. */
#include "base/hash.h"

#include <string.h>

/* The first digits of pi, after the point. */
static const uint64_t masks[] = {0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0};

/* The words are also added, so that a factor of zero cannot erase the other. */
static uint64_t absorb(uint64_t state, const uint64_t words[2]) {
    return folded_product(words[0] ^ masks[0], words[1] ^ state) + (words[0] ^ state) + words[1];
}

uint64_t hash_bytes(const void *bytes, size_t count) {
    uint64_t states[2] = {masks[1] + count, masks[2]}, words[4]; /* two, which a core overlaps */
    for (size_t done = 0; done < count; done += sizeof words) {
        if (count - done >= sizeof words)
            memcpy(words, (const char *)bytes + done, sizeof words);
        else
            memcpy(memset(words, 0, sizeof words), (const char *)bytes + done, count - done);
        states[0] = absorb(states[0], words);
        states[1] = absorb(states[1], words + 2);
    }
    return folded_product(absorb(masks[1], states), masks[0]);
}
