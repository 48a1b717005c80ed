/* The self-test runs at every start. With kernels on disk that takes milliseconds, and a verdict
 * kept from an earlier run could outlive a change of driver that its version does not show. */
#include "routes/self_test.h"

#include "base/arithmetic.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "routes/routes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1000 };

#define VECTOR(count) (&(struct layout){1, 0, {count}, {1}})
#define UPLOADED(dtype, array) op_from_host(frame, stream, dtype, VECTOR(LENGTH(array)), array)

bool has_bytes(struct frame *frame, const struct view *result, const void *expected, size_t bytes) {
    void *actual = calloc(1, bytes);
    frame_check(frame, actual ? AG_OK : FAIL_HOST_MEMORY(), NULL);
    op_to_host(frame, actual, result);
    bool equal = actual && memcmp(actual, expected, bytes) == 0;
    free(actual);
    return equal;
}

static bool check_nan(struct frame *frame, struct stream *stream) {
    const float values[] = {INFINITY, -INFINITY, NAN, 1.5f}, expected[] = {1, 1, 2, 0};
    const struct view *x = UPLOADED(AG_FLOAT32, values);
    const struct view *spoiled = OP(frame, isnan, OP(frame, sub, x, x));
    const struct view *passed_on = OP(frame, isnan, OP(frame, maximum, x, REAL(0)));
    return EQUALS(OP(frame, add, op_cast(frame, spoiled, AG_FLOAT32), passed_on), expected);
}

/* Neighbouring threads write bytes of one word, and leave the bytes between them alone. */
static bool check_sub_word_stores(struct frame *frame, struct stream *stream) {
    uint8_t bytes[COUNT], expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        bytes[i] = (uint8_t)i;
        expected[i] = (uint8_t)(i % 2 ? i + 3 : i);
    }
    const struct view *all = UPLOADED(AG_UINT8, bytes);
    const struct view *odd = op_slice(frame, all, (struct slice){0, 1, COUNT, 2});
    OP_INTO(frame, odd, add, odd, INTEGER(3));
    return EQUALS(all, expected);
}

/* Each term is different, so that a lane that is lost or counted twice shows. */
static bool check_sums(struct frame *frame, struct stream *stream) {
    float terms[COUNT], expected[1] = {0};
    for (int i = 0; i < COUNT; i++)
        expected[0] += terms[i] = (float)(i * i % 4099);
    return EQUALS(op_reduce(frame, REDUCE_SUM, UPLOADED(AG_FLOAT32, terms), 1), expected);
}

/* Ties, overflow and a subnormal. There and back in one kernel, which compilers like to drop. */
static bool check_half_rounding(struct frame *frame, struct stream *stream) {
    const float values[] = {0x1.002p0f, 0x1.006p0f, 0x1.0021p0f, -65520, 65519, 0x1.8p-24f};
    const float expected[] = {1, 0x1.008p0f, 0x1.004p0f, -INFINITY, 65504, 0x1p-23f};
    const struct view *narrow = op_cast(frame, UPLOADED(AG_FLOAT32, values), AG_FLOAT16);
    return EQUALS(op_cast(frame, narrow, AG_FLOAT32), expected);
}

/* Vulkan lets this flush subnormal numbers. */
static bool check_half_decoding(struct frame *frame, struct stream *stream) {
    const uint16_t bits[] = {0x0001, 0x83ff, 0x3c01, 0x7bff, 0xfc00};
    const float expected[] = {0x1p-24f, -0x1.ff8p-15f, 0x1.004p0f, 65504, -INFINITY};
    return EQUALS(op_cast(frame, UPLOADED(AG_FLOAT16, bits), AG_FLOAT32), expected);
}

/* Metal may round towards zero, and the elementary functions count on rounding to the nearest. */
static bool check_rounding(struct frame *frame, struct stream *stream) {
    const float values[] = {0x1.8p-24f, 0x1p-24f, -0x1p-26f}, expected[] = {0x1.000002p0f, 1, 1};
    return EQUALS(OP(frame, add, UPLOADED(AG_FLOAT32, values), REAL(1)), expected);
}

/* Whole quotients and roots that a reciprocal misses, and operands whose reciprocal or residual is
 * subnormal. */
static bool check_division(struct frame *frame, struct stream *stream) {
    float dividends[COUNT] = {1169, 1e38f, 0x1.8p127f, 0x1.244p-116f},
          divisors[COUNT] = {167, 1e38f, 0x1p127f, 0x1.4ep-119f}, expected[COUNT] = {7, 1, 1.5f, 7};
    for (int i = 4; i < COUNT; i++) {
        expected[i] = (float)(i * i % 4093);
        divisors[i] = (float)i;
        dividends[i] = expected[i] * divisors[i];
    }
    const struct view *quotients =
        OP(frame, div, UPLOADED(AG_FLOAT32, dividends), UPLOADED(AG_FLOAT32, divisors));
    return EQUALS(quotients, expected) &&
           EQUALS(OP(frame, sqrt, OP(frame, square, quotients)), expected);
}

static bool check_int64(struct frame *frame, struct stream *stream) {
    const int64_t factor = 0x10000003, floor = -((int64_t)1 << 40), divisor = 0x7654321fedcba9;
    const int64_t values[] = {0xffffffff, -0x123456789, 7, -1};
    int64_t expected[LENGTH(values)];
    for (int i = 0; i < LENGTH(values); i++)
        expected[i] = (int64_t)((uint64_t)larger(values[i] + factor * values[i], floor) % divisor);
    const struct view *x = UPLOADED(AG_INT64, values);
    x = OP(frame, maximum, OP(frame, add_scaled, x, x, INTEGER(factor)), INTEGER(floor));
    return EQUALS(OP(frame, unsigned_remainder, x, INTEGER(divisor)), expected);
}

static bool check_float64(struct frame *frame, struct stream *stream) {
    const double values[] = {1 + 0x1p-26, 0x1p400}, expected[] = {1 + 0x1p-25 + 0x1p-52, 0x1p800};
    const struct view *x = UPLOADED(AG_FLOAT64, values);
    return EQUALS(OP(frame, mul, x, x), expected);
}

/* A multi-tensor launch: tensors of different lengths, each with a scalar of its own. */
static bool check_multi_tensor(struct frame *frame, struct stream *stream) {
    enum { TENSORS = 5 };
    float values[TENSORS][COUNT / TENSORS] = {0}, expected[TENSORS][COUNT / TENSORS] = {0};
    const struct view *all = op_from_host(
        frame, stream, AG_FLOAT32, &(struct layout){2, 0, {TENSORS, COUNT / TENSORS}, {0}}, values);
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        int length = 20 * tensor + 3;
        const struct view *row = op_slice(frame, all, (struct slice){0, tensor});
        op_copy_into(frame, op_slice(frame, row, (struct slice){0, 0, length, 1}),
                     REAL(tensor + 1));
        for (int i = 0; i < length; i++)
            expected[tensor][i] = (float)(tensor + 1);
    }
    return EQUALS(all, expected);
}

struct check {
    const char *subject;
    bool (*passes)(struct frame *, struct stream *);
    capability_set capability; /* that it tries first, where claimed */
    bool required;             /* it must pass, if only without the capability */
    capability_set needs;      /* without these, its kernel would not use the capability */
};

/* Every kernel may use 64-bit integers, so they come first. */
static const struct check checks[] = {
    {"64-bit integers", check_int64, CAN(INT64), true},
    {"NaN and infinity", check_nan, 0, true},
    {"rounding", check_rounding, 0, true},
    {"division", check_division, CAN(DIVISION), true},
    {"stores of single bytes", check_sub_word_stores, 0, true},
    {"sums", check_sums, CAN(SUBGROUPS), true},
    {"rounding to float16", check_half_rounding, CAN(FLOAT16), true},
    {"decoding float16", check_half_decoding, CAN(FLOAT16_DECODING), false},
    {"matrix products", check_baseline_products, 0, true},
    {"multi-tensor kernels", check_multi_tensor, CAN(MULTI_TENSOR), false},
    {"float64", check_float64, CAN(FLOAT64), false},
    {"float16 dot products", check_float16_dots, CAN(FLOAT16_DOTS), false},
    {"float32 matrix tiles", check_float32_tiles, CAN(FLOAT32_TILES), false},
    {"float16 matrix tiles", check_float16_tiles, CAN(FLOAT16_TILES), false},
    {"bfloat16 matrix tiles", check_bfloat16_tiles, CAN(BFLOAT16_TILES), false},
    {"attention on matrix tiles", check_tile_items, CAN(TILE_ITEMS), false, CAN(SUBGROUPS)},
    {"packed weights on matrix tiles", check_factor_items, CAN(FACTOR_ITEMS), false,
     CAN(SUBGROUPS)},
    {"the vendor's matmul", check_library, CAN(LIBRARY), false},
};

static ag_status try_check(struct stream *stream, const struct check *check,
                           capability_set capabilities) {
    TRY(stream_set_capabilities(stream, capabilities, true));
    struct frame frame;
    frame_open(&frame, "self-test");
    bool passed = check->passes(&frame, stream);
    TRY(frame_close(&frame));
    return passed ? AG_OK
                  : FAIL(AG_DEVICE_FAILURE, "%s gets %s wrong in the self-test; update its driver",
                         stream_backend(stream)->description, check->subject);
}

ag_status self_test(struct stream *stream, capability_set *failed) {
    capability_set claimed = stream_backend(stream)->capabilities, proven = 0;
    for (const struct check *check = checks; check < checks + LENGTH(checks); check++) {
        if (claimed & check->capability && !(check->needs & ~proven) &&
            try_check(stream, check, proven | check->capability) == AG_OK)
            proven |= check->capability;
        else if (check->required)
            TRY(try_check(stream, check, proven));
    }
    *failed = claimed & (capability_set)~proven;
    return stream_set_capabilities(stream, proven, false);
}
