/* Convolution and its gradients, on small integers so that results are exact. */
#include "support/arrays.h"
#include "support/tiles.h"

#include "autograd/tensor.h"
#include "ops/core/creation.h"
#include "ops/vision/conv.h"
#include "routes/routes.h"

/* The shapes have four sizes for images, and five for volumes. A setting of 0 is the default. */
struct problem {
    int64_t input[5], weight[5];
    struct {
        int stride[3], padding[3], dilation[3], groups;
    } options;
    enum placement placement; /* of every operand */
    bool channels_last, narrow, is_double;
    bool has_specials; /* an infinity and a NaN in the input, and an infinity in the gradient */
};

struct operands {
    struct array input, weight, bias, output;
};

static int axes_of(const struct problem *conv) { return conv->input[4] ? 3 : 2; }

static struct shape shape_of(const struct problem *conv, const int64_t sizes[5]) {
    return (struct shape){2 + axes_of(conv), {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]}};
}

static struct convolution settings_of(const struct problem *conv) {
    struct convolution settings = {axes_of(conv), .groups = (int)larger(conv->options.groups, 1),
                                   .channels_last = conv->channels_last};
    for (int axis = 0; axis < settings.axes; axis++) {
        settings.stride[axis] = (int)larger(conv->options.stride[axis], 1);
        settings.padding[axis] = conv->options.padding[axis];
        settings.dilation[axis] = (int)larger(conv->options.dilation[axis], 1);
    }
    return settings;
}

static struct shape output_shape(const struct problem *conv) {
    struct convolution settings = settings_of(conv);
    struct shape shape = shape_of(conv, conv->input);
    shape.sizes[1] = conv->weight[0];
    for (int axis = 0; axis < settings.axes; axis++) {
        int64_t reach = (conv->weight[2 + axis] - 1) * settings.dilation[axis] + 1;
        shape.sizes[2 + axis] =
            (shape.sizes[2 + axis] + (int64_t)2 * settings.padding[axis] - reach) /
                settings.stride[axis] +
            1;
    }
    return shape;
}

static int64_t volume_of(struct shape shape) {
    return shape.sizes[2] * shape.sizes[3] * (shape.rank == 5 ? shape.sizes[4] : 1);
}

/* The position in its channel of the input under one tap of one output, or -1 in the padding. */
static int64_t source_of(const struct problem *conv, struct shape output, int64_t position,
                         int64_t tap) {
    struct convolution settings = settings_of(conv);
    int64_t source = 0, stride = 1;
    for (int axis = settings.axes - 1; axis >= 0; axis--) {
        int64_t coordinate = position % output.sizes[2 + axis] * settings.stride[axis] -
                             settings.padding[axis] +
                             tap % conv->weight[2 + axis] * settings.dilation[axis];
        if (coordinate < 0 || coordinate >= conv->input[2 + axis])
            return -1;
        source += coordinate * stride;
        stride *= conv->input[2 + axis];
        position /= output.sizes[2 + axis];
        tap /= conv->weight[2 + axis];
    }
    return source;
}

/* One output, and its terms of the gradients. `gradients->output` is given. */
static void add_output(const struct problem *conv, const struct operands *values,
                       const struct operands *gradients, int64_t position) {
    struct shape shape = values->output.shape;
    int64_t taps = volume_of(values->weight.shape), volume = volume_of(values->input.shape),
            channels = conv->weight[1];
    int64_t image = position / volume_of(shape) / shape.sizes[1],
            filter = position / volume_of(shape) % shape.sizes[1];
    int64_t first_channel = image * conv->input[1] +
                            filter / (shape.sizes[1] / larger(conv->options.groups, 1)) * channels;
    double gradient = gradients->output.values[position], total = values->bias.values[filter];
    gradients->bias.values[filter] += gradient;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t source = source_of(conv, shape, position % volume_of(shape), tap);
        for (int64_t channel = 0; channel < channels && source >= 0; channel++) {
            int64_t input = (first_channel + channel) * volume + source,
                    weight = (filter * channels + channel) * taps + tap;
            total += values->input.values[input] * values->weight.values[weight];
            gradients->input.values[input] += gradient * values->weight.values[weight];
            gradients->weight.values[weight] += gradient * values->input.values[input];
        }
    }
    values->output.values[position] = total;
}

static ag_dtype dtype_of(const struct problem *conv) {
    return conv->narrow ? AG_FLOAT16 : conv->is_double ? AG_FLOAT64 : AG_FLOAT32;
}

static const struct view *placed(const struct problem *conv, struct array array) {
    ag_tensor *tensor = place(array, dtype_of(conv), conv->placement);
    if (!conv->channels_last || array.shape.rank == 1)
        return &tensor->view;
    for (int d = 1; d < array.shape.rank - 1; d++)
        tensor = ag_transpose(tensor, d, d + 1);
    tensor = ag_contiguous(tensor);
    for (int d = array.shape.rank - 1; d > 1; d--)
        tensor = ag_transpose(tensor, d, d - 1);
    return &tensor->view;
}

/* The output, and the gradients of the input, the weight and the bias. */
static void compute(const struct problem *conv, const struct operands *values,
                    struct array gradient, bool allows_tf32, ag_tensor *results[4]) {
    const struct view *input = placed(conv, values->input), *weight = placed(conv, values->weight),
                      *views[4];
    struct convolution settings = settings_of(conv);
    struct frame frame;
    frame_open(&frame, "convolution");
    frame.allows_tf32 = allows_tf32;
    views[0] = op_convolution(&frame, input, weight, placed(conv, values->bias), &settings);
    op_convolution_gradients(&frame, placed(conv, gradient), input, weight, &settings,
                             (bool[]){true, true, true}, views + 1);
    const struct array *shapes[] = {&values->output, &values->input, &values->weight,
                                    &values->bias};
    for (int i = 0; i < 4 && !frame_failed(&frame); i++) {
        const struct layout *layout = &views[i]->layout;
        bool is_laid_out = conv->channels_last && i < 3
                               ? layout->sizes[1] == 1 || layout->strides[1] == 1
                               : layout_is_contiguous(layout);
        CHECK(is_laid_out && views[i]->dtype == dtype_of(conv),
              "result %d has the wrong layout or dtype", i);
        results[i] = place(zeros(shapes[i]->shape), dtype_of(conv), CONTIGUOUS);
        op_copy_into(&frame, &results[i]->view, views[i]);
    }
    assert_ok(frame_close(&frame));
}

static void check_with(const struct problem *conv, struct operands values, struct array gradient,
                       bool allows_tf32, double tolerance) {
    struct operands gradients = {zeros(values.input.shape), zeros(values.weight.shape),
                                 zeros(values.bias.shape), gradient};
    ag_tensor *results[4] = {0};
    compute(conv, &values, gradient, allows_tf32, results);
    for (int64_t position = 0; position < values.output.count; position++)
        add_output(conv, &values, &gradients, position);
    const struct array expected[] = {values.output, gradients.input, gradients.weight,
                                     gradients.bias};
    for (int i = 0; i < 4; i++)
        assert_close(results[i], rounded_to(dtype_of(conv), expected[i]), tolerance);
}

static void check_convolution(const struct problem *conv) {
    struct shape shape = output_shape(conv);
    struct operands values = {random_integers(shape_of(conv, conv->input), -3, 3),
                              random_integers(shape_of(conv, conv->weight), -3, 3),
                              random_integers(SHAPE(conv->weight[0]), -3, 3), zeros(shape)};
    struct array gradient = random_integers(shape, -3, 3);
    if (conv->has_specials) { /* the gradient's is off the edge, where it would meet the padding */
        values.input.values[conv->input[3] - 1] = INFINITY;
        values.input.values[values.input.count - 2 * conv->input[3]] = NAN;
        gradient.values[volume_of(shape) + shape.sizes[3] + 2] = -INFINITY;
    }
    check_with(conv, values, gradient, false, 0);
}

static void check_convolutions(const struct problem *convolutions, int count) {
    for (int i = 0; i < count; i++) {
        name_case("convolution %d", i);
        check_convolution(&convolutions[i]);
    }
}

TEST(settings_and_placements) {
    static const struct problem convolutions[] = {
        {{2, 3, 8, 8}, {4, 3, 5, 5}},
        {{2, 3, 9, 11}, {5, 3, 3, 2}, {.stride = {2, 3}, .padding = {1, 2}}, STRIDED},
        {{3, 4, 9, 8},
         {6, 2, 2, 3},
         {.dilation = {3, 2}, .padding = {0, 3}, .groups = 2},
         TRANSPOSED},
        {{2, 5, 7, 6}, {5, 1, 3, 3}, {{2, 2}, {1, 1}, {2, 2}, 5}, OFFSET},
        {{3, 7, 4, 5}, {9, 7, 1, 1}, .placement = BROADCAST},
        {{1, 1, 3, 3}, {1, 1, 3, 3}},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(sizes_that_are_cut_into_parts) {
    static const struct problem convolutions[] = {
        {{9, 2, 40, 44}, {3, 2, 3, 3}, {.padding = {1, 1}}},
        {{2, 70, 18, 18}, {52, 70, 3, 3}, {.padding = {1, 1}}},
        {{1, 15, 2, 700}, {2, 15, 3, 3}, {.padding = {1, 1}}},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(channels_last) {
    static const struct problem convolutions[] = {
        {{2, 8, 9, 7}, {12, 8, 3, 2}, {{2, 1}, {1, 1}}, .channels_last = true},
        {{2, 5, 6, 7}, {3, 5, 2, 3}, .channels_last = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* These reach matrix units: with operands rearranged, with channels added, and as they are. */
TEST(narrow_floats) {
    static const struct problem convolutions[] = {
        {{3, 24, 20, 18}, {40, 24, 3, 3}, {.padding = {1, 1}}, .narrow = true},
        {{2, 19, 9, 11}, {16, 19, 3, 2}, {{2, 2}, {1, 0}}, OFFSET, .narrow = true},
        {{2, 34, 7, 6}, {36, 17, 2, 2}, {.groups = 2}, .narrow = true},
        {{2, 32, 7, 6}, {6, 16, 2, 2}, {.groups = 2}, .narrow = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* With lines of a multiple of four and not, several rows and channels to a group, and splits. */
TEST(depthwise) {
    static const struct problem convolutions[] = {
        {{3, 6, 9, 12}, {6, 1, 3, 3}, {.padding = {1, 1}, .groups = 6}, .narrow = true},
        {{2, 4, 11, 16}, {6, 2, 5, 4}, {{1, 2}, {2, 1}, .groups = 2}, .channels_last = true},
        {{4, 2, 50, 51}, {2, 1, 2, 3}, {.dilation = {2, 1}, .groups = 2}, STRIDED},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(empty_operands) {
    static const struct problem convolutions[] = {
        {{0, 3, 5, 5}, {4, 3, 3, 3}},
        {{2, 0, 5, 5}, {4, 0, 3, 3}},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* A GPU compiles three kernels for each window, so it gets fewer. */
TEST(random_settings) {
    for (int i = 0; i < (on_cpu() ? 400 : takes_every_tile() ? 40 : 2); i++) {
        name_case("draw %d", i);
        int64_t groups = 1 + draw_below(3), channels = 1 + draw_below(4);
        groups *= draw_below(2) ? 1 : 4;
        int64_t scale = groups < 4 && draw_below(3) == 0 ? 8 : 1;
        struct problem conv = {.options.groups = (int)groups};
        conv.placement = (enum placement)draw_below(PLACEMENT_COUNT);
        conv.input[0] = 1 + draw_below(3);
        conv.input[1] = groups * channels * scale;
        conv.weight[0] = groups * (draw_below(3) ? 1 + draw_below(7) : 1) * scale;
        conv.weight[1] = channels * scale;
        conv.channels_last = draw_below(2);
        conv.narrow = draw_below(3) == 0;
        conv.is_double = !conv.narrow && draw_below(4) == 0;
        for (int axis = 0, axes = 2 + (draw_below(4) == 0); axis < axes; axis++) {
            conv.weight[2 + axis] = 1 + draw_below(4);
            conv.options.stride[axis] = 1 + (int)draw_below(3);
            conv.options.padding[axis] = (int)draw_below(5);
            conv.options.dilation[axis] = 1 + (int)draw_below(3);
            int64_t least = (conv.weight[2 + axis] - 1) * conv.options.dilation[axis] + 1 -
                            (int64_t)2 * conv.options.padding[axis];
            conv.input[2 + axis] = larger(least, 1) + draw_below(axes == 2 ? 20 : 6);
        }
        check_convolution(&conv);
    }
}

TEST(volumes) {
    static const struct problem convolutions[] = {
        {{2, 3, 6, 5, 7}, {5, 3, 3, 2, 3}, {{2, 1, 2}, {1, 1, 0}, {1, 2, 1}}},
        {{1, 8, 4, 5, 6},
         {16, 8, 3, 3, 3},
         {.padding = {1, 1, 1}},
         .channels_last = true,
         .narrow = true},
        {{2, 3, 5, 4, 8}, {3, 1, 3, 3, 3}, {{2, 1, 1}, {1, 1, 1}, .groups = 3}},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* Some phases have fewer taps than others, and with such a dilation some have none. */
TEST(phases_of_strided_gradients) {
    static const struct problem convolutions[] = {
        {{2, 5, 11, 10}, {6, 5, 3, 4}, {{2, 3}, {1, 2}}},
        {{1, 4, 13, 12}, {8, 4, 2, 3}, {{4, 2}, {0, 1}, {2, 2}}, .channels_last = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(depthwise_with_channels_last) {
    static const struct problem convolutions[] = {
        {{3, 8, 9, 11},
         {8, 1, 5, 7},
         {.padding = {2, 3}, .groups = 8},
         .channels_last = true,
         .narrow = true},
        {{9, 12, 3, 14, 19},
         {12, 1, 2, 3, 3},
         {{1, 2, 2}, {1, 1, 3}, .groups = 12},
         .channels_last = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
    for (enum primitive primitive = PRIMITIVE_CONV; primitive <= PRIMITIVE_CONV_WEIGHT_GRADIENT;
         primitive++)
        assert_method_was_used(primitive, BY_CHANNELS);
}

TEST(float64) {
    static const struct problem convolutions[] = {
        {{2, 6, 4, 9, 7},
         {70, 3, 2, 3, 2},
         {{1, 2, 1}, {1, 1, 0}, .groups = 2},
         STRIDED,
         .is_double = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* Lines of odd length and of whole quads, and both memory formats. */
static void check_three_taps(void) {
    static const struct problem convolutions[] = {
        {{2, 9, 6, 7}, {10, 9, 3, 3}, {.padding = {1, 1}}, .has_specials = true},
        {{1, 5, 3, 12}, {6, 5, 1, 3}, {.padding = {0, 1}}},
        {{3, 16, 9, 10}, {16, 8, 2, 3}, {{2, 1}, {0, 2}, .groups = 2}, .channels_last = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(winograd) { with_each_tile(winograd_tiles, BY_WINOGRAD, check_three_taps); }

/* The weights are scaled so that all results are of about one size. A plain sum in float32 is off
 * by up to 1e-6 here. */
static void check_rounding(bool allows_tf32, double tolerance) {
    static const struct problem conv = {{2, 64, 6, 7}, {32, 64, 3, 3}, {.padding = {1, 1}}};
    struct operands values = {random_reals(shape_of(&conv, conv.input), -1, 1),
                              random_reals(shape_of(&conv, conv.weight), -0.1, 0.1),
                              random_reals(SHAPE(32), -1, 1), zeros(output_shape(&conv))};
    check_with(&conv, values, random_reals(output_shape(&conv), -0.3, 0.3), allows_tf32, tolerance);
}

static void check_float32_rounding(void) { check_rounding(false, 2e-6); }

TEST(winograd_rounds_like_float32) {
    with_each_tile(winograd_tiles, BY_WINOGRAD, check_float32_rounding);
}

/* Factors rounded to TF32 would be off by 5e-4. */
TEST(tf32_when_asked) {
    changeable_profile()->float32_packing_multiplications = 0; /* for units that take float32 */
    check_rounding(true, 1e-4);
    if (stream_backend(device->stream)->capabilities & CAN(BFLOAT16_TILES))
        assert_method_was_used(PRIMITIVE_CONV_WEIGHT_GRADIENT, BY_MATRIX_UNITS);
}

static void check_blocks(void) {
    static const struct problem convolutions[] = {
        {{2, 12, 6, 10}, {20, 12, 1, 1}},
        {{2, 12, 7, 9}, {20, 12, 2, 3}, {{1, 2}, {1, 1}}, .channels_last = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(baseline_tiles) { with_each_tile(baseline_tiles, BY_BLOCKS, check_blocks); }

/* Planes as they lie, groups with channels last, and few filters. */
static void check_matrix_units(void) {
    static const struct problem convolutions[] = {
        {{3, 24, 4, 6}, {40, 24, 1, 1}, .narrow = true},
        {{2, 32, 7, 6},
         {16, 16, 3, 3},
         {{2, 1}, {1, 1}, .groups = 2},
         .channels_last = true,
         .narrow = true},
        {{2, 12, 7, 6}, {3, 12, 3, 2}, .narrow = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(matrix_unit_tiles) { with_each_tile(matrix_unit_tiles, BY_MATRIX_UNITS, check_matrix_units); }

SUITE(CASE(settings_and_placements), CASE(sizes_that_are_cut_into_parts), CASE(channels_last),
      CASE(narrow_floats), CASE(depthwise), CASE(empty_operands), CASE(random_settings),
      CASE(volumes), CASE(phases_of_strided_gradients), CASE(depthwise_with_channels_last),
      CASE(float64), CASE(winograd), CASE(winograd_rounds_like_float32), CASE(tf32_when_asked),
      CASE(baseline_tiles), CASE(matrix_unit_tiles))
