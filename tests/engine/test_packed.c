/* Products with packed weights, against products with the same weights unpacked. The decoders are
 * compared with the formats' own libraries in tests/pytorch/libraries/. */
#include "support/arrays.h"
#include "support/tiles.h"

#include "base/arithmetic.h"
#include "ir/packing.h"

/* Codes are random. Scales are small, but normal in float16. Their groups span rows. */
static ag_packed random_weight(enum format format, int64_t rows, int64_t columns, ag_dtype scaled) {
    static const int float16_scales[FORMAT_COUNT][2] = {[FORMAT_Q4_0] = {0, 0},
                                                        [FORMAT_Q8_0] = {0, 0},
                                                        [FORMAT_Q4_K] = {0, 2},
                                                        [FORMAT_Q5_K] = {0, 2},
                                                        [FORMAT_Q6_K] = {208, 208}};
    const struct format_row *row = &formats[format];
    ag_packed weight = {row->name, rows, columns, .group = columns % 128 ? 24 : 96};
    struct array bytes =
        random_integers(SHAPE(rows * columns / row->block_elements, row->block_bytes), 0, 255);
    for (int64_t i = 0; i < bytes.count; i++) {
        int place = (int)(i % row->block_bytes), code = (int)bytes.values[i];
        bool is_exponent = row->scales >= OWN_SCALES && (place == float16_scales[format][0] + 1 ||
                                                         place == float16_scales[format][1] + 1);
        bool is_float8 = format == FORMAT_E4M3 || format == FORMAT_E5M2;
        bytes.values[i] = is_exponent ? 4 + code % 8 : is_float8 ? code & ~0x40 : code;
    }
    weight.bytes = place(bytes, AG_UINT8, rows % 2 ? OFFSET : CONTIGUOUS);
    struct shape groups =
        SHAPE(divide_up(rows * columns, weight.group), 1 + has_offsets(row->scales));
    if (row->scales == EXPONENT_SCALES)
        weight.scales = place(random_integers(groups, 120, 125), AG_UINT8, CONTIGUOUS);
    else if (row->scales < OWN_SCALES)
        weight.scales = place(random_reals(groups, 0.002, 0.02), scaled, CONTIGUOUS);
    return weight;
}

struct layer {
    int64_t inputs, rows, columns;
};

static void check_layer(enum format format, struct layer layer, ag_dtype dtype, bool trains) {
    name_case("%s, %d x %d x %d", formats[format].name, (int)layer.inputs, (int)layer.rows,
              (int)layer.columns);
    double tolerance = dtype == AG_FLOAT32 ? 2e-5 : dtype == AG_FLOAT16 ? 4e-3 : 3e-2;
    ag_packed weight = random_weight(format, layer.rows, layer.columns, dtype);
    ag_tensor *unpacked = ag_unpack(&weight, AG_FLOAT32);
    struct array inputs = random_integers(SHAPE(layer.inputs, layer.columns), -1, 1);
    ag_tensor *input = ag_require_grad(place(inputs, dtype, CONTIGUOUS));
    ag_tensor *result = ag_packed_linear(input, &weight, NULL);
    assert_int_equal(ag_dtype_of(result), dtype);
    assert_close(result, reference_product(inputs, download(ag_transpose(unpacked, 0, 1))),
                 tolerance);
    if (!trains)
        return;
    struct array gradient = random_integers(SHAPE(layer.inputs, layer.rows), -1, 1);
    assert_ok(
        ag_backward(ag_sum(ag_mul(result, place(gradient, dtype, CONTIGUOUS)), AG_ALL, false)));
    assert_close(ag_grad(input), reference_product(gradient, download(unpacked)), tolerance);
}

TEST(each_format_for_one_row) {
    for (enum format format = 0; format < FORMAT_COUNT; format++)
        check_layer(format, (struct layer){1, 37, 768}, format % 2 ? AG_FLOAT32 : AG_FLOAT16,
                    false);
    assert_method_was_used(PRIMITIVE_PACKED_MATMUL, BY_BUNDLES);
    check_layer(FORMAT_NF4, (struct layer){1, 37, 520}, AG_FLOAT32, false);
    assert_method_was_used(PRIMITIVE_PACKED_MATMUL, BY_VECTORS);
}

static void check_few_rows(void) {
    check_layer(FORMAT_NF4, (struct layer){3, 70, 4352}, AG_FLOAT16, false);
    check_layer(FORMAT_Q4_K, (struct layer){7, 33, 512}, AG_FLOAT16, false);
}
static void check_more_rows(void) {
    check_few_rows();
    check_layer(FORMAT_Q8_0, (struct layer){13, 20, 384}, AG_BFLOAT16, false);
    check_layer(FORMAT_INT4, (struct layer){29, 100, 1152}, AG_FLOAT16, false);
}
TEST(bundle_tiles) { with_each_tile(bundle_tiles, BY_BUNDLES, check_few_rows); }
TEST(bundle_unit_tiles) { with_each_tile(bundle_unit_tiles, BY_BUNDLE_UNITS, check_more_rows); }

TEST(many_rows_and_gradients) {
    check_layer(FORMAT_NF4, (struct layer){70, 300, 136}, AG_FLOAT32, true);
    check_layer(FORMAT_Q4_K, (struct layer){40, 50, 256}, AG_BFLOAT16, true);
    check_layer(FORMAT_INT4, (struct layer){2, 130, 264}, AG_FLOAT16, true);
}

TEST(thin_and_deep_weights) {
    static const struct layer layers[] = {{1, 1, 8}, {50, 3, 256}, {3, 8, 8200}};
    for (int i = 0; i < LENGTH(layers); i++)
        check_layer(FORMAT_INT8, layers[i], AG_FLOAT32, true);
    check_layer(FORMAT_NF4, layers[1], AG_FLOAT16, true);
}

static void check_float32(void) {
    check_layer(FORMAT_FP4, (struct layer){33, 41, 72}, AG_FLOAT32, true);
}
static void check_float16(void) {
    check_layer(FORMAT_NF4, (struct layer){33, 41, 72}, AG_FLOAT16, true);
}
TEST(baseline_tiles) { with_each_tile(baseline_tiles, BY_BLOCKS, check_float32); }
TEST(dot_product_tiles) { with_each_tile(baseline_tiles, BY_DOTS, check_float16); }
TEST(matrix_unit_tiles) { with_each_tile(matrix_unit_tiles, BY_MATRIX_UNITS, check_float16); }

enum { CAST_ROWS = 136, CAST_COLUMNS = 128 };

static ag_tensor *product_with_cast(ag_tensor *codes) {
    ag_tensor *ones = ag_full(device, AG_FLOAT32, AG_DIMS(2, CAST_COLUMNS), 1);
    return ag_linear(ones, ag_cast(codes, AG_FLOAT32), NULL);
}

TEST(a_cast_from_int8_that_only_a_product_reads_is_not_made) {
    ag_tensor *codes = ag_full(device, AG_INT8, AG_DIMS(CAST_ROWS, CAST_COLUMNS), 3);
    assert_int_equal(statistic_growth(launch_statistic(), product_with_cast, codes), 2);
}

TEST(a_product_sees_a_cast_as_it_is_by_then) {
    struct array values = random_integers(SHAPE(CAST_ROWS, CAST_COLUMNS), -128, 127);
    struct array rows = random_integers(SHAPE(2, CAST_ROWS), -2, 2);
    ag_tensor *codes = place(values, AG_INT8, CONTIGUOUS), *input = upload(rows);
    ag_tensor *kept = ag_cast(codes, AG_FLOAT32), *changed = ag_cast(codes, AG_FLOAT32);
    assert_exact(ag_matmul(input, kept), reference_product(rows, values));
    assert_exact(kept, values);
    assert_ok(ag_copy_(changed, ag_number(0)));
    assert_exact(ag_matmul(input, changed), zeros(SHAPE(2, CAST_COLUMNS)));
    assert_ok(ag_copy_(codes, ag_number(0)));
    assert_exact(ag_matmul(input, kept), reference_product(rows, values));
}

TEST(a_bias_is_added_in_the_one_kernel_and_has_a_gradient) {
    ag_packed weight = {
        "int8",         2, 8, TENSOR_OF(AG_UINT8, 1, 255, 0, 0, 0, 0, 0, 2, 3, 0, 0, 0, 0, 0, 0, 0),
        TENSOR(0.5, 2), 8};
    ag_tensor *input = TENSOR(4, 2, 0, 0, 0, 0, 0, 1), *bias = ag_require_grad(TENSOR(10, 20));
    assert_ok(ag_wait(device));
    int64_t kernels = ag_device_statistic(device, AG_KERNELS);
    ag_tensor *result = ag_packed_linear(input, &weight, bias);
    assert_ok(ag_wait(device));
    assert_true(ag_device_statistic(device, AG_KERNELS) - kernels <= 1);
    assert_values(result, 12, 44);
    assert_ok(ag_backward(ag_sum(result, AG_ALL, false)));
    assert_values(ag_grad(bias), 1, 1);
}

/* The values are those of the microscaling formats' specification. */
TEST(each_nibble_has_its_value) {
    ag_packed weight = {"mxfp4",
                        1,
                        16,
                        TENSOR_OF(AG_UINT8, 0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe),
                        TENSOR_OF(AG_UINT8, 127, 128),
                        8};
    assert_values(ag_unpack(&weight, AG_FLOAT32), 0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -1, -2, -3, -4, -6,
                  -8, -12);
}

/* Each error is at most half the widest step between two codes. One group is all zeros. */
TEST(quantizing_rounds_to_the_nearest_code) {
    static const struct {
        const char *format;
        double step;
    } cases[] = {{"nf4", 0.304}, {"fp4", 0.334}, {"int4", 2.0 / 15}, {"int8", 1.0 / 127}};
    struct array values = random_reals(SHAPE(6, 32), -1, 1);
    for (int i = 0; i < 16; i++)
        values.values[i] = 0;
    for (int i = 0; i < LENGTH(cases); i++) {
        name_case("%s", cases[i].format);
        ag_packed packed;
        assert_ok(ag_quantize(upload(values), cases[i].format, 16, &packed));
        struct array rounded = download(ag_unpack(&packed, AG_FLOAT32));
        for (int64_t j = 0; j < values.count; j++)
            CHECK(fabs(rounded.values[j] - values.values[j]) <= (j < 16 ? 0 : cases[i].step / 2),
                  "%g became %g", values.values[j], rounded.values[j]);
    }
}

TEST(a_weight_that_does_not_fit_is_refused) {
    ag_tensor *bytes = ag_zeros(device, AG_UINT8, AG_DIMS(16)), *scales = TENSOR(1, 1);
#define assert_refused(words, ...)                                                                 \
    assert_rejected(ag_unpack(&(ag_packed){__VA_ARGS__}, AG_FLOAT32), words)
    assert_refused("'nf5' is not a format", "nf5", 2, 16, bytes, scales, 16);
    assert_refused("'' is not a format", NULL, 2, 16, bytes, scales, 16);
    assert_refused("are 24 of uint8, not 16", "nf4", 3, 16, bytes, scales, 24);
    assert_refused("need 4 floats as scales, not 2", "nf4", 2, 16, bytes, scales, 8);
    assert_refused("need 4 floats as scales", "int4", 2, 16, bytes, scales, 16);
    assert_refused("need 2 bytes as scales", "mxfp4", 2, 16, bytes, scales, 16);
    assert_refused("a multiple of 8 elements, not 0", "nf4", 2, 16, bytes, scales, 0);
    assert_refused("nf4 needs scales", "nf4", 2, 16, bytes, NULL, 16);
    assert_refused("a multiple of 32 elements, not 16", "q4_0", 2, 16, bytes);
    assert_refused("negative", "nf4", -2, -16, bytes, scales, 16);
    assert_refused("elements", "nf4", INT64_MAX, 16, bytes, scales, 16);
    ag_packed weight = {"nf4", 2, 16, bytes, scales, 16};
    assert_rejected(ag_unpack(&weight, (ag_dtype)99), "float32, float16 or bfloat16");
    assert_rejected(ag_unpack(NULL, AG_FLOAT32), "NULL");
    assert_rejected(ag_packed_linear(TENSOR(1, 2), &weight, NULL), "does not fit a weight");
    ag_tensor *matrix = ag_zeros(device, AG_FLOAT32, AG_DIMS(2, 16));
    assert_rejected(ag_packed_linear(matrix, &weight, TENSOR(1, 2, 3)), "a bias of shape");
    assert_rejected(ag_quantize(matrix, "q4_k", 16, &weight), "and not q4_k");
    assert_null(weight.bytes);
    assert_rejected(ag_quantize(matrix, "nf4", 24, &weight), "divides 32, not 24");
    assert_rejected(ag_quantize(scales, "nf4", 8, &weight), "must be a matrix");
}

TEST(empty_operands) {
    ag_packed weight = random_weight(FORMAT_NF4, 2, 24, AG_FLOAT32);
    assert_exact(ag_packed_linear(ag_zeros(device, AG_FLOAT32, AG_DIMS(0, 24)), &weight, NULL),
                 zeros(SHAPE(0, 2)));
    assert_ok(ag_quantize(ag_zeros(device, AG_FLOAT32, AG_DIMS(2, 0)), "nf4", 8, &weight));
    assert_exact(ag_packed_linear(ag_zeros(device, AG_FLOAT32, AG_DIMS(3, 0)), &weight, NULL),
                 zeros(SHAPE(3, 2)));
}

SUITE(CASE(each_format_for_one_row), CASE(many_rows_and_gradients), CASE(thin_and_deep_weights),
      CASE(bundle_tiles), CASE(bundle_unit_tiles),
      CASE(a_cast_from_int8_that_only_a_product_reads_is_not_made),
      CASE(a_product_sees_a_cast_as_it_is_by_then), CASE(baseline_tiles), CASE(dot_product_tiles),
      CASE(matrix_unit_tiles), CASE(a_bias_is_added_in_the_one_kernel_and_has_a_gradient),
      CASE(quantizing_rounds_to_the_nearest_code), CASE(a_weight_that_does_not_fit_is_refused),
      CASE(each_nibble_has_its_value), CASE(empty_operands))
