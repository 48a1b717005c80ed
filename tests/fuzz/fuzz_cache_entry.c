/* An entry of the disk cache, replaced or changed at will, is found whole or not at all. */
#include "input.h"

#include "base/disk_cache.h"
#include "base/hash.h"

#include <glob.h>

static const char key[] = "a key", value[] = "its value";

static const char *entry_path(void) {
    static glob_t entries;
    if (!entries.gl_pathc) {
        setenv("ANYGPU_CACHE", "fuzzed_cache", true);
        disk_cache_store(key, value, sizeof value);
        REQUIRE(glob("fuzzed_cache/kernels/*.bin", 0, NULL, &entries) == 0);
    }
    return entries.gl_pathv[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = entry_path();
    size_t bytes;
    write_file(path, data, size);
    char *found = disk_cache_load(key, &bytes);
    REQUIRE(!found || bytes == size - sizeof(uint64_t) - sizeof key);
    free(found);

    /* No fuzzer guesses a checksum, so the rest is tried under a true one too. */
    char *summed = malloc(sizeof(uint64_t) + size);
    REQUIRE(summed);
    memcpy(summed, &(uint64_t){hash_bytes(data, size)}, sizeof(uint64_t));
    memcpy(summed + sizeof(uint64_t), data, size);
    write_file(path, summed, sizeof(uint64_t) + size);
    found = disk_cache_load(key, &bytes);
    REQUIRE(!found == !(size > sizeof key && memcmp(data, key, sizeof key) == 0));
    REQUIRE(!found || (bytes == size - sizeof key && memcmp(found, data + sizeof key, bytes) == 0));
    free(found);
    free(summed);
    return 0;
}
