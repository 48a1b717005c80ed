/* A safetensors file or an index is refused with a message, or every tensor in it can be asked for.
 * The input is tried whole, and as a header, a zero byte and the data. */
#include "anygpu/anygpu.h"
#include "input.h"

static void try_file(const char *path, const void *bytes, size_t size) {
    write_file(path, bytes, size);
    ag_safetensors *file = ag_safetensors_open(path);
    REQUIRE(file || *ag_error_message());
    for (int i = 0; i < ag_safetensors_count(file); i++) {
        ag_scope_begin();
        ag_safetensors_read(file, ag_safetensors_name(file, i), ag_device_open("cpu"));
        ag_status status = ag_scope_end();
        REQUIRE(status == AG_OK || (status == AG_BAD_FILE && strstr(ag_error_message(), "lacks")));
    }
    ag_safetensors_close(file);
    REQUIRE(ag_wait(ag_device_open("cpu")) == AG_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_file("fuzzed.safetensors", data, size);

    uint64_t length = strnlen((const char *)data, size);
    size_t rest = size - length - (length < size);
    char *file = malloc(sizeof length + size);
    REQUIRE(file);
    memcpy(file, &length, sizeof length);
    memcpy(file + sizeof length, data, length);
    memcpy(file + sizeof length + length, data + size - rest, rest);
    try_file("fuzzed.safetensors", file, sizeof length + length + rest);
    try_file("fuzzed.json", data, size);
    free(file);
    return 0;
}
