#include "stream/memory/spares.h"

#include "base/arithmetic.h"

#include <stdlib.h>

/* AddressSanitizer can tell that a storage is used after its release only if it is freed. */
#ifdef ANYGPU_ADDRESS_SANITIZER
enum { KEPT = 0 };
#else
enum { KEPT = MAX_SPARES };
#endif

enum { PREFETCHED_AHEAD = 3 };

static bool try_lock(struct spares *spares) {
    return !atomic_exchange_explicit(&spares->busy, true, memory_order_acquire);
}

static void unlock(struct spares *spares) {
    atomic_store_explicit(&spares->busy, false, memory_order_release);
}

struct storage *spares_take(struct spares *spares) {
    struct storage *taken = NULL;
    if (try_lock(spares)) {
        if (spares->count > PREFETCHED_AHEAD) {
            const char *later = (char *)spares->items[spares->count - 1 - PREFETCHED_AHEAD];
            for (size_t offset = 0; offset < sizeof *taken; offset += CACHE_LINE)
                __builtin_prefetch(later + offset, 1);
        }
        taken = spares->count ? spares->items[--spares->count] : NULL;
        unlock(spares);
    }
    return taken ? taken : malloc(sizeof *taken);
}

void spares_add(struct spares *spares, struct storage *const *storages, int count) {
    if (try_lock(spares)) {
        while (KEPT > 0 && count > 0 && spares->count < KEPT)
            spares->items[spares->count++] = storages[--count];
        unlock(spares);
    }
    while (count > 0)
        free(storages[--count]);
}

void spares_free(struct spares *spares) {
    if (!try_lock(spares))
        return;
    while (spares->count > 0)
        free(spares->items[--spares->count]);
    unlock(spares);
}
