/* What only the Metal back end does: choosing among a Mac's GPUs, its own copies, and what becomes
 * of each fault that the double can play. */
#include "child.h"

#include "backends/backends.h"
#include "double/inspection.h"
#include "routes/routes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Set before a child starts, which then reads them. */
static const char *expected_words;
static capability_set expected_capabilities;

static bool has_description(const char *name, const char *words) {
    return strstr(ag_device_description(ag_device_open(name)), words);
}

static void open_both_gpus(void) {
    EXPECT(strcmp(ag_device_name(ag_default_device()), "metal:0") == 0);
    EXPECT(has_description("metal:0", "Radeon Pro 555") && has_description("metal:1", "Intel"));
    EXPECT(!ag_device_open("metal:2") && strstr(ag_error_message(), "only 2 GPUs"));
}

static void pass_the_whole_self_test(void) {
    ag_device *gpu = ag_device_open("metal");
    EXPECT(gpu && !gpu->failed);
}

TEST(a_sound_mac_keeps_every_capability) {
    passes_on("m1", pass_the_whole_self_test);
    passes_on("radeon", pass_the_whole_self_test);
}

TEST(a_card_comes_before_integrated_graphics) {
    assert_string_equal(passes_on("radeon", open_both_gpus), "");
}

static void fail_to_open(void) {
    EXPECT(!ag_device_open("metal"));
    EXPECT(strstr(ag_error_message(), expected_words) && !strchr(ag_error_message(), '\n'));
    EXPECT(metal_double_live_objects() == 0);
}

TEST(an_unusable_mac_is_explained_in_one_line) {
    static const char *const cases[][2] = {
        {"no_device", "found no GPU"},         {"old_system", "macOS 12.3"},
        {"refused_kernels", "internal error"}, {"small_threadgroups", "128 threads"},
        {"wrong_kernels", "self-test"},        {"timeouts", "held the GPU for too long"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        expected_words = cases[i][1];
        passes_on(cases[i][0], fail_to_open);
    }
}

/* It takes 64-bit integers, sums, half rounding and matrix tiles. */
static void compute_on(ag_device *gpu) {
    ag_scope_begin();
    ag_tensor *large = ag_mul(ag_arange(gpu, AG_INT64, 1000), ag_integer((int64_t)1 << 40));
    EXPECT(ag_item(ag_sum(large, AG_ALL, false)) == 499500 * 0x1p40);
    ag_tensor *x = ag_cast(ag_full(gpu, AG_FLOAT32, AG_DIMS(64, 64), 0.99999), AG_FLOAT16);
    EXPECT(ag_item(ag_sum(ag_cast(ag_matmul(x, x), AG_FLOAT32), AG_ALL, false)) == 64 * 64 * 64);
    EXPECT(ag_scope_end() == AG_OK);
}

static void compute_with_what_is_left(void) {
    ag_device *gpu = ag_device_open("metal");
    EXPECT(gpu && stream_backend(gpu->stream)->capabilities == expected_capabilities);
    compute_on(gpu);
    EXPECT(ag_device_statistic(gpu, AG_CPU_FALLBACKS) == 0);
}

TEST(a_fault_costs_only_its_capability) {
    enum { RADEON = CAN(INT64) | CAN(DIVISION) | CAN(FLOAT16) };
    enum { TILES = MATRIX_UNITS | CAN(TILE_ITEMS) };
    enum { M1 = RADEON | CAN(SUBGROUPS) | TILES };
    static const struct {
        const char *mac;
        int capabilities;
    } cases[] = {{"m1", M1},
                 {"radeon", RADEON},
                 {"m1,old_sdk", M1 & ~CAN(BFLOAT16_TILES)},
                 {"radeon,refused_int64", RADEON & ~CAN(INT64)},
                 {"radeon,wrong_int64", RADEON & ~CAN(INT64)},
                 {"m1,wrong_shuffles", M1 & ~CAN(SUBGROUPS) & ~CAN(TILE_ITEMS)},
                 {"m1,wrong_tiles", M1 & ~TILES},
                 {"m1,wrong_halves", M1 & ~CAN(FLOAT16)}};
    for (int i = 0; i < LENGTH(cases); i++) {
        expected_capabilities = (capability_set)cases[i].capabilities;
        passes_on(cases[i].mac, compute_with_what_is_left);
    }
}

static void compute_a_refused_kernel(void) {
    setenv("METAL_DOUBLE_REFUSE", "tanh_of_f32", true);
    ag_device *gpu = ag_device_open("metal");
    ag_scope_begin();
    EXPECT(ag_item(ag_tanh(ag_full(gpu, AG_FLOAT32, AG_DIMS(1), 100))) == 1);
    EXPECT(ag_scope_end() == AG_OK && ag_device_statistic(gpu, AG_CPU_FALLBACKS) == 1);
}

TEST(a_refused_kernel_runs_on_the_cpu) {
    assert_non_null(strstr(passes_on("m1", compute_a_refused_kernel), "did not compile"));
}

static void add_many_tensors(void) {
    ag_device *gpu = ag_device_open("metal");
    ag_scope_begin();
    ag_tensor *total = ag_number(0), *terms[60];
    for (int i = 0; i < LENGTH(terms); i++)
        terms[i] = ag_from_data(gpu, AG_FLOAT32, AG_DIMS(2), (float[]){1, (float)i});
    for (int i = 0; i < LENGTH(terms); i++)
        total = ag_add(total, terms[i]);
    ag_keep(total);
    EXPECT(ag_scope_end() == AG_OK);
    float sums[2];
    EXPECT(ag_read(total, sums, sizeof sums) == AG_OK && sums[0] == 60 && sums[1] == 1770);
    ag_release(total);
}

TEST(more_operands_than_slots_are_split) {
    assert_string_equal(passes_on("m1", add_many_tensors), "");
}

/* Each upload lands among bytes that it must leave alone. */
static void copy_at_every_alignment(void) {
    enum { BYTES = 1024, START = 252 };
    struct backend *backend;
    struct memory *memory;
    EXPECT(metal_open(&(struct backend_request){0}, &backend) == AG_OK);
    const struct backend_functions *call = backend->functions;
    EXPECT(call->allocate(backend, ON_DEVICE, BYTES, &memory) == AG_OK);
    backend->timed = true;
    uint8_t expected[BYTES] = {0}, actual[BYTES];
    for (int turn = 0; turn < 64; turn++) {
        int offset = START + turn % 8, bytes = 297 + turn / 8;
        for (int i = 0; i < bytes; i++)
            expected[offset + i] = (uint8_t)(turn + 3 * i);
        struct binding place = {memory, offset}, rest = {memory, turn % 2};
        EXPECT(call->upload(backend, place, expected + offset, bytes) == AG_OK);
        struct interval timing = {0};
        EXPECT(call->submit(backend, &timing) == AG_OK);
        call->barrier(backend);
        EXPECT(call->download(backend, actual, rest, BYTES - rest.offset) == AG_OK);
        EXPECT(call->wait(backend) == AG_OK);
        EXPECT(memcmp(actual, expected + rest.offset, (size_t)(BYTES - rest.offset)) == 0);
        EXPECT(timing.start > 0 && timing.end > timing.start);
    }
    call->free(backend, memory);
    call->close(backend);
}

TEST(copies_need_no_alignment) {
    passes_on("m1", copy_at_every_alignment);
    passes_on("radeon", copy_at_every_alignment);
}

static void open_work_and_close(void) {
    struct backend *backend;
    struct stream *stream;
    capability_set failed;
    EXPECT(metal_open(&(struct backend_request){0}, &backend) == AG_OK);
    EXPECT(stream_create(backend, "metal", NULL, &stream) == AG_OK);
    EXPECT(self_test(stream, &failed) == AG_OK && metal_double_live_objects() > 0);
    stream_destroy(stream);
    EXPECT(metal_double_live_objects() == 0);
}

TEST(closing_releases_every_object) {
    passes_on("m1", open_work_and_close);
    passes_on("radeon,refused_int64", open_work_and_close);
}

static void compile_on_all_cores(void) {
    EXPECT(ag_device_open("metal") && metal_double_throttled_compiles() == 0);
}

TEST(apple_silicon_compiles_on_all_cores) { passes_on("m1", compile_on_all_cores); }

/* ---- Transfers. The linker sends the engine's calls of memcpy here. */

enum { UPLOAD_COUNT = 1 << 19, UPLOAD_BYTES = UPLOAD_COUNT * sizeof(float) };
static _Atomic int64_t copied_bytes;
static int expected_uploads, expected_downloads; /* copies of the bytes, by the host or the GPU */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_memcpy(void *target, const void *source, size_t bytes);
void *__wrap_memcpy(void *target, const void *source, size_t bytes) {
    copied_bytes += bytes >= UPLOAD_BYTES ? (int64_t)bytes : 0;
    return __real_memcpy(target, source, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int64_t count_copies(ag_device *gpu) {
    static int64_t earlier;
    EXPECT(ag_wait(gpu) == AG_OK);
    int64_t copies =
        (copied_bytes + metal_double_activity().blitted_bytes) / UPLOAD_BYTES - earlier;
    earlier += copies;
    return copies;
}

static void transfer(void) {
    static float values[UPLOAD_COUNT + 1], read[UPLOAD_COUNT];
    for (int i = 0; i < LENGTH(values); i++)
        values[i] = (float)i;
    ag_device *gpu = ag_device_open("metal");
    int64_t reserved = 0;
    for (int turn = 0; turn < 3; turn++) {
        count_copies(gpu);
        ag_scope_begin();
        ag_tensor *x = ag_from_data(gpu, AG_FLOAT32, AG_DIMS(UPLOAD_COUNT), values);
        EXPECT(count_copies(gpu) == expected_uploads);
        ag_tensor *doubled = ag_add(x, x); /* which must not see what comes next */
        ag_copy_(
            x, ag_from_data(ag_device_open("cpu"), AG_FLOAT32, AG_DIMS(UPLOAD_COUNT), values + 1));
        ag_tensor *sum = ag_add(doubled, x);
        count_copies(gpu);
        EXPECT(ag_read(sum, read, sizeof read) == AG_OK && count_copies(gpu) == expected_downloads);
        for (int i = 0; i < UPLOAD_COUNT; i++)
            EXPECT(read[i] == (float)(3 * i + 1));
        EXPECT(ag_scope_end() == AG_OK && ag_wait(gpu) == AG_OK);
        EXPECT(turn == 0 || ag_device_statistic(gpu, AG_RESERVED_BYTES) == reserved);
        reserved = ag_device_statistic(gpu, AG_RESERVED_BYTES);
    }
}

TEST(with_unified_memory_a_transfer_is_one_copy) {
    expected_uploads = expected_downloads = 1;
    passes_on("m1", transfer);
    expected_uploads = 3, expected_downloads = 2;
    passes_on("radeon", transfer);
}

/* ---- Products */

static ag_device *open_with_library(capability_set *failed) {
    ag_device *gpu = ag_device_open("metal");
    struct profile profile = stream_backend(gpu->stream)->profile;
    profile.library_float32 = profile.library_16_bits = 1;
    EXPECT(metal_double_activity().library_products == 0); /* not until tuning asks for it */
    EXPECT(routes_apply_profile(gpu, &profile) == AG_OK);
    if (failed)
        EXPECT(self_test(gpu->stream, failed) == AG_OK);
    profile.library_matmul_multiplications = profile.library_matmul_results = 1;
    EXPECT(routes_apply_profile(gpu, &profile) == AG_OK);
    return gpu;
}

static ag_tensor *linear_on(ag_device *owner, ag_dtype dtype, int transposes) {
    ag_seed(1);
    ag_tensor *factors[2], *bias = ag_cast(ag_randint(owner, AG_DIMS(40), -4, 4), dtype);
    for (int i = 0; i < 2; i++) {
        int64_t places = i ? 40 : 48;
        bool is_transposed = transposes >> i & 1;
        factors[i] = ag_cast(
            ag_randint(owner, is_transposed ? AG_DIMS(64, places) : AG_DIMS(places, 64), -4, 4),
            dtype);
        factors[i] =
            ag_slice(is_transposed ? ag_transpose(factors[i], 0, 1) : factors[i], 1, 8, 64, 1);
    }
    return ag_to(ag_relu(ag_linear(factors[0], factors[1], transposes == 3 ? NULL : bias)),
                 ag_device_open("cpu"));
}

static void multiply_in_the_library(void) {
    ag_device *gpu = open_with_library(NULL);
    ag_scope_begin();
    for (int turn = 0; turn < 9; turn++) {
        ag_dtype dtype = turn < 4 ? AG_FLOAT32 : turn < 8 ? AG_FLOAT16 : AG_BFLOAT16;
        ag_tensor *error = ag_sub(linear_on(gpu, dtype, turn % 4),
                                  linear_on(ag_device_open("cpu"), dtype, turn % 4));
        EXPECT(ag_item(ag_sum(ag_abs(error), AG_ALL, false)) == 0);
    }
    EXPECT(ag_scope_end() == AG_OK && metal_double_activity().library_products == 8);
}

static void test_the_library(void) {
    capability_set failed;
    open_with_library(&failed);
    EXPECT(failed == expected_capabilities && metal_double_activity().library_products == 2);
}

TEST(the_library_multiplies_what_apple_documents) { passes_on("m1", multiply_in_the_library); }

TEST(a_library_that_sums_in_float16_is_switched_off) {
    expected_capabilities = CAN(LIBRARY);
    passes_on("radeon,narrow_sums", test_the_library);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_mac_keeps_every_capability),
        cmocka_unit_test(a_card_comes_before_integrated_graphics),
        cmocka_unit_test(an_unusable_mac_is_explained_in_one_line),
        cmocka_unit_test(a_fault_costs_only_its_capability),
        cmocka_unit_test(a_refused_kernel_runs_on_the_cpu),
        cmocka_unit_test(more_operands_than_slots_are_split),
        cmocka_unit_test(copies_need_no_alignment),
        cmocka_unit_test(apple_silicon_compiles_on_all_cores),
        cmocka_unit_test(with_unified_memory_a_transfer_is_one_copy),
        cmocka_unit_test(the_library_multiplies_what_apple_documents),
        cmocka_unit_test(a_library_that_sums_in_float16_is_switched_off),
        cmocka_unit_test(closing_releases_every_object)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
