/* Compiled things, kept between runs in ANYGPU_CACHE or the user's cache folder. A cache that is
 * missing, damaged or read-only costs time only, so nothing here reports a failure. */
#ifndef ANYGPU_BASE_DISK_CACHE_H
#define ANYGPU_BASE_DISK_CACHE_H

#include "base/replacement.h"

/* The value stored under `key`, for the caller to free, or NULL. */
void *disk_cache_load(const char *key, size_t *bytes);
void disk_cache_store(const char *key, const void *value, size_t bytes);

/* Keeps text that is too long for a message, and gives its path. False if it cannot. */
bool disk_cache_store_log(const char *text, char path[PATH_CAPACITY]);

#endif
