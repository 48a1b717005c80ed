#include "harness.h"

#include "random.h"
#include "routes/routes.h"
#include "tiles.h"
#include "variants.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_SCOPE = 64 };

struct allocation {
    struct allocation *older;
    max_align_t bytes[];
};

ag_device *device;
static char case_name[256];
static struct allocation *allocations;
static int64_t bytes_before_test;

bool on_cpu(void) { return strcmp(ag_device_route(device), "cpu") == 0; }

void name_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(case_name, sizeof case_name, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...) {
    char problem[2 * MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    print_error("%s%s%s\n", case_name, *case_name ? ": " : "", problem);
    _fail(file, line);
    abort(); /* cmocka has jumped away, but does not declare that it does */
}

void check_failure(ag_status actual, ag_status expected, const char *words, const char *file,
                   int line) {
    const char *message = actual == AG_OK ? "" : ag_error_message();
    if (actual != expected || !strstr(message, words) || strchr(message, '\n'))
        fail_at(file, line, "expected status %d and one line with \"%s\", not %d and \"%s\"",
                expected, words, actual, message);
}

void *scratch(int64_t count, size_t size) {
    struct allocation *allocation = calloc(1, sizeof *allocation + (size_t)count * size);
    CHECK(allocation, "the test is out of memory");
    allocation->older = allocations;
    allocations = allocation;
    return allocation->bytes;
}

void free_scratch(void) {
    while (allocations) {
        struct allocation *older = allocations->older;
        free(allocations);
        allocations = older;
    }
}

int64_t statistic(ag_statistic which) {
    assert_ok(ag_wait(device));
    return ag_device_statistic(device, which);
}

int64_t statistic_growth(ag_statistic which, ag_tensor *(*expression)(ag_tensor *), ag_tensor *x) {
    int64_t before = statistic(which);
    ag_scope_begin();
    ag_tensor *result = ag_keep(expression(x));
    assert_ok(ag_scope_end());
    int64_t after = statistic(which);
    ag_release(result);
    return after - before;
}

bool refuses_kernels(void) {
    const char *variant = getenv("ANYGPU_TEST_VARIANT");
    return variant && (strstr(variant, "refused") || strstr(variant, "nvrtc"));
}

ag_statistic launch_statistic(void) { return refuses_kernels() ? AG_CPU_FALLBACKS : AG_KERNELS; }

int begin_test(void **state) {
    (void)state;
    *case_name = '\0';
    restart_draws();
    ag_seed(0);
    bytes_before_test = ag_device_statistic(device, AG_ALLOCATED_BYTES);
    ag_scope_begin();
    return 0;
}

int end_test(void **state) {
    (void)state;
    bool failed = ag_scope_end() != AG_OK || ag_wait(device) != AG_OK;
    if (failed)
        print_error("%s: %s\n", case_name, ag_error_message());
    for (int depth = 0; depth < DEEPEST_SCOPE; depth++) /* a failed check may leave some open */
        ag_scope_end();
    free_scratch();
    restore_profile();
    bool leaked = ag_device_statistic(device, AG_ALLOCATED_BYTES) != bytes_before_test;
    if (leaked)
        print_error("a tensor outlived the test\n");
    return failed || leaked ? -1 : 0;
}

/* The loader passes over a layer that is not installed, whose silence would prove nothing. */
static void require_requested_validation(void) {
    const char *layers = getenv("VK_INSTANCE_LAYERS");
    if (layers && strstr(layers, "validation") && strcmp(ag_device_route(device), "vulkan") == 0)
        CHECK(dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY | RTLD_NOLOAD),
              "the validation layer is not loaded; install vulkan-validationlayers");
}

int open_device(void **state) {
    (void)state;
    device = ag_default_device();
    CHECK(device, "%s", ag_error_message());
    print_message("%s: %s\n", ag_device_name(device), ag_device_description(device));
    require_requested_validation();
    const char *variant = getenv("ANYGPU_TEST_VARIANT");
    apply_variant(variant ? variant : "");
    return 0;
}
