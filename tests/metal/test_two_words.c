/* The prelude's stand-in for 64-bit integers, against the processor's own. */
#include "child.h"

#include "backends/metal/metal.h"
#include "engine/support/random.h"

#include <stdio.h>
#include <string.h>

typedef int32_t i32;
typedef int64_t i64;
typedef uint64_t u64;

/* Each is both C and the kernel dialect, over an i64 a and b. */
// clang-format off
#define EXPRESSIONS(X)                                                                             \
    X((u64)a + (u64)b) X((u64)a - (u64)b) X((u64)a * (u64)b) X(-(u64)a) X(~a) X(a & b) X(a | b)    \
    X(a ^ b) X((u64)a << (u64)(b & 63)) X((u64)a >> (u64)(b & 63)) X(a >> (b & 63))                \
    X(b == 0 || b == -1 ? a : a / b) X(b == 0 || b == -1 ? a : a % b)                              \
    X((u64)a / (u64)(b | 1)) X((u64)a % (u64)(b | 1))                                              \
    X(a < b) X(a <= b) X(a > b) X(a >= b) X(a == b) X(a != b) X((u64)a < (u64)b) X(a < 0)          \
    X((i32)a) X(bits_of((float)a)) X(bits_of((float)(u64)a)) X((float)(a >> 1) * 0.75f)
// clang-format on

enum { PAIRS = 64 * WORKGROUP_THREADS };

static uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* Around each power of two, and around the ties of rounding to a float; then any bits at all. */
static i64 draw_operand(void) {
    u64 power = (u64)1 << draw_below(64), tie = power + (power >> 24) * (1 + 2 * draw_below(2));
    u64 any = (u64)draw_below(1 << 22) << 42 ^ (u64)draw_below(1 << 21) << 21 ^ draw_below(1 << 21);
    u64 sizes[] = {power, tie, any, any >> draw_below(64)};
    u64 size = sizes[draw_below(LENGTH(sizes))] + (u64)draw_below(3) - 1;
    return (i64)(draw_below(2) ? size : -size);
}

#define AS_TEXT(expression) "store_int64(OPERAND(0), place++, i64(" #expression "));\n"
#define AS_VALUE(expression) (i64)(expression),
#define AS_NAME(expression) #expression,
static const char *const names[] = {EXPRESSIONS(AS_NAME)};

/* A thread's row has its operands, then its results. */
struct row {
    i64 a, b, results[LENGTH(names)];
};

static void *compile_kernel(struct gpu *gpu) {
    static const char marker[] = "SPLICE_KERNEL";
    const char *splice = strstr(gpu->prelude, marker);
    struct text source = {0}, log = {0};
    text_append(&source,
                "#define index u32\n#define THREADS %d\n#define OPERAND_COUNT 1\n"
                "#define FOR_EACH_OPERAND(X) X(0)\n%.*s\n"
                "PARAMETERS { ADDRESS address[1]; } END_PARAMETERS\n"
                "KERNEL { index place = (WORKGROUP_IN_GRID * THREADS + THREAD) * %d;\n"
                "i64 a = load_int64(OPERAND(0), place++), b = load_int64(OPERAND(0), place++);\n"
                "%s}%s",
                WORKGROUP_THREADS, (int)(splice - gpu->prelude), gpu->prelude, 2 + LENGTH(names),
                EXPRESSIONS(AS_TEXT), splice + strlen(marker));
    void *program;
    if (gpu->functions->compile(gpu, source.characters.items, 0, &log, &program) != AG_OK)
        fail_child(log.characters.items, __LINE__);
    text_free(&source);
    return program;
}

static void run_kernel(struct gpu *gpu, struct memory *rows) {
    const struct gpu_functions *call = gpu->functions;
    struct dispatch dispatch = {.program = compile_kernel(gpu),
                                .threads = WORKGROUP_THREADS,
                                .grid = {PAIRS / WORKGROUP_THREADS, 1},
                                .parameters = &(uint64_t){0},
                                .parameter_bytes = sizeof(uint64_t),
                                .operands = &(struct binding){rows},
                                .operand_count = 1};
    EXPECT(call->begin(gpu) == AG_OK && call->dispatch(gpu, &dispatch) == AG_OK);
    EXPECT(call->commit(gpu) == AG_OK && call->await(gpu, gpu->current, NULL) == AG_OK);
    call->destroy(gpu, dispatch.program);
}

static void check_row(const struct row *row) {
    i64 a = row->a, b = row->b, expected[] = {EXPRESSIONS(AS_VALUE)};
    for (int i = 0; i < LENGTH(names); i++) {
        if (row->results[i] != expected[i]) {
            fprintf(stderr, "a = %ld, b = %ld gave %ld\n", a, b, row->results[i]);
            fail_child(names[i], __LINE__);
        }
    }
}

static void compare(void) {
    struct backend *backend;
    EXPECT(metal_open(&(struct backend_request){0}, &backend) == AG_OK);
    struct gpu *gpu = (struct gpu *)backend;
    struct memory *memory;
    char *mapped;
    EXPECT(gpu->functions->allocate(gpu, PAIRS * sizeof(struct row), &mapped, &memory) == AG_OK);
    struct row *rows = (struct row *)mapped;
    restart_draws();
    for (int i = 0; i < PAIRS; i++) {
        rows[i].a = draw_operand();
        rows[i].b = i % 16 ? draw_operand() : rows[i].a;
    }
    run_kernel(gpu, memory);
    for (int i = 0; i < PAIRS; i++)
        check_row(&rows[i]);
    gpu->functions->free(gpu, memory);
    backend->functions->close(backend);
}

TEST(every_operator_is_exact) { passes_on("radeon,refused_int64", compare); }

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_operator_is_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
