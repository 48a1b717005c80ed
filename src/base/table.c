#include "base/table.h"

#include "base/hash.h"

#include <string.h>

static void unlink_from_order(struct table *table, struct table_entry *entry) {
    *(entry->newer ? &entry->newer->older : &table->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &table->oldest) = entry->newer;
}

static void link_as_newest(struct table *table, struct table_entry *entry) {
    entry->newer = NULL;
    entry->older = table->newest;
    *(table->newest ? &table->newest->newer : &table->oldest) = entry;
    table->newest = entry;
}

struct table_entry *table_find(struct table *table, const void *key, size_t key_bytes) {
    uint64_t hash = hash_bytes(key, key_bytes);
    struct table_entry *entry = table->buckets[hash % TABLE_BUCKETS];
    for (; entry; entry = entry->next_in_bucket) {
        if (entry->hash == hash && entry->key_bytes == key_bytes &&
            memcmp(entry->key, key, key_bytes) == 0) {
            unlink_from_order(table, entry);
            link_as_newest(table, entry);
            return entry;
        }
    }
    return NULL;
}

void table_insert(struct table *table, struct table_entry *entry) {
    entry->hash = hash_bytes(entry->key, entry->key_bytes);
    struct table_entry **bucket = &table->buckets[entry->hash % TABLE_BUCKETS];
    entry->next_in_bucket = *bucket;
    *bucket = entry;
    link_as_newest(table, entry);
    table->count++;
    table->key_bytes += entry->key_bytes;
}

void table_remove(struct table *table, struct table_entry *entry) {
    struct table_entry **link = &table->buckets[entry->hash % TABLE_BUCKETS];
    while (*link != entry)
        link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    unlink_from_order(table, entry);
    table->count--;
    table->key_bytes -= entry->key_bytes;
}
