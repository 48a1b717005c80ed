/* A hash table from byte strings to entries that live inside their owners. It remembers the order
 * of use, so that a cache can evict. A zeroed table is empty. */
#ifndef ANYGPU_BASE_TABLE_H
#define ANYGPU_BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

enum { TABLE_BUCKETS = 1024 };

struct table_entry {
    const void *key; /* set by the owner, and alive as long as the entry */
    size_t key_bytes;
    uint64_t hash;
    struct table_entry *next_in_bucket, *newer, *older;
};

struct table {
    struct table_entry *buckets[TABLE_BUCKETS];
    struct table_entry *newest, *oldest;
    int count;
    size_t key_bytes;
};

/* A found entry becomes the newest. */
struct table_entry *table_find(struct table *table, const void *key, size_t key_bytes);
void table_insert(struct table *table, struct table_entry *entry);
void table_remove(struct table *table, struct table_entry *entry);

#endif
