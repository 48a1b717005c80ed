/* The example's reader of IDX files, gzipped or not. */
#include "../../examples/mnist/idx.h"
#include "input.h"
#include "leaving.h"

#include <sanitizer/asan_interface.h>

static void try_as(enum idx_kind kind) {
    if (setjmp(leaving) == 0) {
        struct idx idx = idx_read("fuzzed.idx", kind);
        int64_t bytes = idx.sizes[0] * idx.sizes[1] * idx.sizes[2];
        REQUIRE(bytes >= 0 && !__asan_region_is_poisoned(idx.bytes, (size_t)bytes));
    }
    tidy_after_parser();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_file("fuzzed.idx", data, size);
    try_as(IDX_LABELS);
    try_as(IDX_IMAGES);
    return 0;
}
