/* The double's silence means something only if each of its checks can fail. */
#include "child.h"

#include "backends/metal/objc.h"
#include "double/inspection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 64, BYTES = 4 * WORDS, SHARED = 0, PRIVATE = 32, SERIAL = 0, CONCURRENT = 1 };
enum { LANGUAGE_2_4 = 0x20004, LANGUAGE_3_1 = 0x30001, FLOAT16 = 0x10000010, FLOAT32 = 0x10000020 };

static void *pool;
static id gpu, queue, buffer, commands, encoder;
static uint32_t *words;

static void open_gpu(void) {
    EXPECT(objc_load() == AG_OK);
    pool = objc.push_pool();
    id devices = objc.copy_all_devices();
    gpu = SEND(SEND(devices, item, SEND(devices, count) - 1), retain);
    SEND(devices, release);
    queue = SEND(gpu, new_queue);
    buffer = SEND(gpu, new_buffer, BYTES, SHARED);
    words = SEND(buffer, contents);
    commands = SEND(queue, command_buffer);
}

static id new_options(void) {
    return SEND(SEND(objc.class_named("MTLCompileOptions"), alloc), init);
}

/* NULL if it is refused. */
static id pipeline_of(const char *body) {
    char source[1024];
    snprintf(source, sizeof source,
             "#include <metal_stdlib>\nusing namespace metal;\n"
             "struct row { uint at[64]; };\nstruct huge { uint at[8193]; };\n"
             "[[max_total_threads_per_threadgroup(64)]]\n"
             "kernel void entry(device uint *words [[buffer(0)]],\n"
             "                  uint i [[thread_index_in_threadgroup]]) {\n%s\n}",
             body);
    id options = new_options(), error;
    SEND(options, set_language_version, LANGUAGE_2_4);
    SEND(options, set_fast_math, false);
    id library = SEND(gpu, new_library, objc_string(source), options, &error);
    id function = library ? SEND(library, new_function, objc_string("entry")) : NULL;
    id pipeline = function ? SEND(gpu, new_pipeline, function, &error) : NULL;
    SEND(function, release);
    SEND(library, release);
    SEND(options, release);
    return pipeline;
}

static id compute(NSUInteger type) { return encoder = SEND(commands, compute_encoder, type); }

static void encode(const char *body, NSUInteger threads) {
    SEND(encoder, set_pipeline, pipeline_of(body));
    SEND(encoder, dispatch, (MTLSize){1, 1, 1}, (MTLSize){threads, 1, 1});
}

static void commit(void) {
    SEND(encoder, end_encoding);
    SEND(commands, commit);
}

static void run(const char *body) {
    commands = SEND(queue, command_buffer);
    SEND(compute(SERIAL), set_buffer, buffer, 0, 0);
    encode(body, WORDS);
    commit();
    SEND(commands, wait);
}

static void compile_with(bool language, bool exact_math) {
    id options = new_options();
    if (language)
        SEND(options, set_language_version, LANGUAGE_2_4);
    if (exact_math)
        SEND(options, set_fast_math, false);
    SEND(gpu, new_library, objc_string(""), options, NULL);
}

static void fill_queue(void) {
    for (int i = 0; i < 64; i++)
        SEND(SEND(queue, command_buffer), commit);
}

static id new_matrix(NSUInteger rows, NSUInteger row_bytes, uint32_t type) {
    id layout =
        SEND(objc.class_named("MPSMatrixDescriptor"), matrix_layout, rows, 4, row_bytes, type);
    return SEND(SEND(objc.class_named("MPSMatrix"), alloc), init_matrix, buffer, 0, layout);
}

static void multiply(id left) {
    id kernel = SEND(SEND(objc.class_named("MPSMatrixMultiplication"), alloc), init_product, gpu, 0,
                     0, 4, 4, 4, 1, 0);
    SEND(kernel, encode_product, commands, left, new_matrix(4, 16, FLOAT32),
         new_matrix(4, 16, FLOAT32));
}

/* MISTAKE(name, words of the double's complaint, statements), on the Radeon */
#define MISTAKES(MISTAKE)                                                                          \
    MISTAKE(unknown_selector, "no class has", objc.selector_named("newCommandQueue:"))             \
    MISTAKE(wrong_receiver, "does not answer", SEND(queue, contents))                              \
    MISTAKE(wrong_argument, "was passed for", SEND(compute(SERIAL), set_buffer, queue, 0, 0))      \
    MISTAKE(message_to_nil, "is not an object", SEND(NULL, commit))                                \
    MISTAKE(no_pool, "no autorelease pool", objc.pop_pool(pool); SEND(gpu, name))                  \
    MISTAKE(use_after_free, "has been freed", SEND(buffer, release); SEND(buffer, contents))       \
    MISTAKE(release_unowned, "has been freed", SEND(commands, release))                            \
    MISTAKE(leak, "has leaked", new_options())                                                     \
    MISTAKE(open_pool, "left open", objc.push_pool(); exit(0))                                     \
    MISTAKE(private_contents, "no contents", SEND(SEND(gpu, new_buffer, 4, PRIVATE), contents))    \
    MISTAKE(huge_buffer, "maxBufferLength", SEND(gpu, new_buffer, 1ul << 31, SHARED))              \
    MISTAKE(fast_math, "fast math", compile_with(true, false))                                     \
    MISTAKE(no_language, "language version", compile_with(false, true))                            \
    MISTAKE(new_language, "no language", SEND(new_options(), set_language_version, LANGUAGE_3_1))  \
    MISTAKE(two_encoders, "one encoder", compute(SERIAL); compute(SERIAL))                         \
    MISTAKE(concurrent, "unreliable", compute(CONCURRENT))                                         \
    MISTAKE(open_encoder, "encoder open", compute(SERIAL); SEND(commands, commit))                 \
    MISTAKE(ended_encoder, "after endEncoding", compute(SERIAL); commit(); commit())               \
    MISTAKE(uncommitted, "never ends", SEND(commands, wait))                                       \
    MISTAKE(full_queue, "in flight", fill_queue())                                                 \
    MISTAKE(slot_31, "no slot", SEND(compute(SERIAL), set_buffer, buffer, 0, 31))                  \
    MISTAKE(odd_offset, "misaligned", SEND(compute(SERIAL), set_buffer, buffer, 16, 0))            \
    MISTAKE(far_offset, "beyond", SEND(compute(SERIAL), set_buffer, buffer, BYTES, 0))             \
    MISTAKE(many_bytes, "4 KB", SEND(compute(SERIAL), set_bytes, words, 4100, 0))                  \
    MISTAKE(odd_blit, "multiples of 4",                                                            \
            SEND(SEND(commands, blit_encoder), copy, buffer, 0, buffer, 8, 3))                     \
    MISTAKE(all_cores, "macOS 13.3", SEND(gpu, compile_on_all_cores, true))                        \
    MISTAKE(short_rows, "hold a row", new_matrix(4, 12, FLOAT32))                                  \
    MISTAKE(long_matrix, "does not hold", new_matrix(17, 16, FLOAT32))                             \
    MISTAKE(small_matrix, "too small", multiply(new_matrix(3, 16, FLOAT32)))                       \
    MISTAKE(mixed_types, "mixed types", multiply(new_matrix(4, 16, FLOAT16)))                      \
    MISTAKE(busy_buffer, "no encoder", compute(SERIAL); multiply(new_matrix(4, 16, FLOAT32)))      \
    MISTAKE(empty_slot, "slot 0 needs", compute(SERIAL); encode("", WORDS))                        \
    MISTAKE(many_threads, "does not allow", compute(SERIAL); encode("", WORDS + 1))                \
    MISTAKE(divergence, "only some",                                                               \
            run("if (i) threadgroup_barrier(mem_flags::mem_threadgroup);"))                        \
    MISTAKE(overrun, "", run("words[i + 1] = 0;"))

#define AS_FUNCTION(name, complaint, ...)                                                          \
    static void name(void) {                                                                       \
        open_gpu();                                                                                \
        __VA_ARGS__;                                                                               \
        objc.pop_pool(pool);                                                                       \
    }
MISTAKES(AS_FUNCTION)

TEST(each_mistake_is_named) {
#define AS_CHECK(name, complaint, ...) is_stopped_on("radeon", name, complaint);
    MISTAKES(AS_CHECK)
}

static void wait_late(void) {
    open_gpu();
    SEND(compute(CONCURRENT), set_buffer, buffer, 0, 0);
    encode("words[0] = 1;", 1);
    encode("words[1] = words[0];", 1);
    SEND(encoder, memory_barrier, 1);
    encode("words[2] = words[0];", 1);
    commit();
    EXPECT(words[0] == 0);
    SEND(commands, wait);
    EXPECT(words[0] == 1 && words[1] == 0 && words[2] == 1);
    objc.pop_pool(pool);
}

TEST(a_missing_wait_or_memory_barrier_shows) { passes_on("m1", wait_late); }

static bool is_reversal(void) {
    bool reversed = true;
    for (uint32_t i = 0; i < WORDS; i++)
        reversed &= words[i] == WORDS - 1 - i;
    return reversed;
}

static void run_like_a_gpu(void) {
    open_gpu();
    run("threadgroup row all;\nall.at[i] = i; threadgroup_barrier(mem_flags::mem_threadgroup);"
        "words[i] = all.at[63 - i];");
    EXPECT(is_reversal());
    run("threadgroup row all;\nall.at[i] = i; words[i] = all.at[63 - i];");
    EXPECT(!is_reversal());
    run("words[i] = simd_shuffle_xor(i, 17);");
    EXPECT(words[0] == 17 && words[63] == 46);
    run("words[i] = as_type<uint>(as_type<float>(i) * (i + 1.0f));");
    EXPECT(words[1] == 0); /* subnormal */
    run("float x = 4096.0f + i; words[i] = uint(x * x - 16785408.0f);");
    EXPECT(words[1] == 1); /* contracted */
    objc.pop_pool(pool);
}

TEST(kernels_meet_a_gpus_races_and_arithmetic) { passes_on("m1", run_like_a_gpu); }

static void compile_bad_kernels(void) {
    static const char *const bodies[] = {"double x = i;",
                                         "words[i] = uint(float(i) * 0.5);",
                                         "long long x;",
                                         "long x;",
                                         "uint *pointer = words;",
                                         "threadgroup uint *pointer = words;",
                                         "threadgroup huge all;",
                                         "uint half = i; half = half(i);",
                                         "int4 x = float4(1.0f);",
                                         "words[i] = as_type<uint>(ushort(i));",
                                         "bfloat x;",
                                         "words[i] = simd_shuffle_xor(i, 1);"};
    open_gpu();
    EXPECT(pipeline_of("words[i] = uint(float(i) * 0.5f);"));
    for (int i = 0; i < LENGTH(bodies); i++)
        if (pipeline_of(bodies[i]))
            fail_child(bodies[i], __LINE__);
    objc.pop_pool(pool);
}

TEST(what_a_radeon_lacks_is_refused) { passes_on("radeon,refused_int64", compile_bad_kernels); }

/* Objective-C's encodings. A type that is not listed does not compile. */
typedef struct none none;
// clang-format off
#define ENCODING(type) _Generic((type *)0, /* NOLINT(bugprone-macro-parentheses) */                \
    none *: "", void *: "v", id *: "@", id **: "^@", BOOL *: "c", NSInteger *: "q",                \
    NSUInteger *: "Q", uint32_t *: "I", double *: "d", const char **: "*", void **: "^v", const void **: "^v",      \
    MTLSize *: "{QQQ}", NSOperatingSystemVersion *: "{qqq}")
// clang-format on
#define ENCODINGS(a, b, c, d, e, f, g, h, i, ...)                                                  \
    ENCODING(a), ENCODING(b), ENCODING(c), ENCODING(d), ENCODING(e), ENCODING(f), ENCODING(g),     \
        ENCODING(h), ENCODING(i)

static void check_signature(const char *selector, const char *const types[9]) {
    char ours[64] = "";
    for (int i = 0; i < 9; i++)
        snprintf(ours + strlen(ours), sizeof ours - strlen(ours), "%s", types[i]);
    const char *apples = metal_double_signature(selector);
    CHECK(apples && strcmp(ours, apples) == 0, "%s is sent as %s, and declared as %s", selector,
          ours, apples ? apples : "nothing");
}

TEST(every_message_has_apples_prototype) {
#define MESSAGE(name, selector, ...)                                                               \
    check_signature(selector, (const char *[]){ENCODINGS(__VA_ARGS__, none, none, none, none,      \
                                                         none, none, none, none, )});
#include "backends/metal/messages.def"
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_message_has_apples_prototype),
                                       cmocka_unit_test(each_mistake_is_named),
                                       cmocka_unit_test(a_missing_wait_or_memory_barrier_shows),
                                       cmocka_unit_test(kernels_meet_a_gpus_races_and_arithmetic),
                                       cmocka_unit_test(what_a_radeon_lacks_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
