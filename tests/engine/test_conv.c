/* Convolution and its gradients, on small integers so that results are exact. */
#include "support/arrays.h"

struct convolution {
    int64_t input[4], weight[4];
    ag_conv2d_options options;
    enum placement placement; /* of every operand */
    bool channels_last, narrow;
};

struct operands {
    struct array input, weight, bias, output;
};

static struct shape shape_of(const int64_t sizes[4]) {
    return SHAPE(sizes[0], sizes[1], sizes[2], sizes[3]);
}

static int64_t output_size(const struct convolution *conv, int axis) {
    const ag_conv2d_options *options = &conv->options;
    int64_t reach = (conv->weight[2 + axis] - 1) * larger(options->dilation[axis], 1) + 1;
    int64_t padded = conv->input[2 + axis] + (int64_t)2 * options->padding[axis];
    return (padded - reach) / larger(options->stride[axis], 1) + 1;
}

static int64_t source_of(const ag_conv2d_options *options, int axis, int64_t position,
                         int64_t tap) {
    return position * larger(options->stride[axis], 1) - options->padding[axis] +
           tap * larger(options->dilation[axis], 1);
}

/* One output, and its terms of the gradients. `gradients->output` is given. */
static void add_output(const struct convolution *conv, const struct operands *values,
                       const struct operands *gradients, int64_t position) {
    const int64_t *sizes = values->output.shape.sizes, *filter = conv->weight;
    int64_t column = position % sizes[3], row = position / sizes[3] % sizes[2];
    int64_t plane = position / sizes[3] / sizes[2], image = plane / sizes[1],
            output = plane % sizes[1];
    int64_t first_channel = output / (sizes[1] / larger(conv->options.groups, 1)) * filter[1];
    double gradient = gradients->output.values[position], total = values->bias.values[output];
    gradients->bias.values[output] += gradient;
    for (int64_t i = 0; i < filter[2]; i++) {
        for (int64_t j = 0; j < filter[3]; j++) {
            int64_t y = source_of(&conv->options, 0, row, i),
                    x = source_of(&conv->options, 1, column, j);
            if (y < 0 || y >= conv->input[2] || x < 0 || x >= conv->input[3])
                continue;
            for (int64_t channel = 0; channel < filter[1]; channel++) {
                double input = *element(values->input, image, first_channel + channel, y, x);
                double weight = *element(values->weight, output, channel, i, j);
                total += input * weight;
                *element(gradients->input, image, first_channel + channel, y, x) +=
                    gradient * weight;
                *element(gradients->weight, output, channel, i, j) += gradient * input;
            }
        }
    }
    values->output.values[position] = total;
}

static ag_tensor *placed(const struct convolution *conv, struct array array) {
    ag_tensor *tensor = place(array, conv->narrow ? AG_FLOAT16 : AG_FLOAT32, conv->placement);
    if (!conv->channels_last || array.shape.rank != 4)
        return tensor;
    return ag_transpose(ag_contiguous(ag_transpose(tensor, 1, 3)), 1, 3);
}

static void check_convolution(const struct convolution *conv) {
    struct shape shape =
        SHAPE(conv->input[0], conv->weight[0], output_size(conv, 0), output_size(conv, 1));
    struct operands values = {random_integers(shape_of(conv->input), -3, 3),
                              random_integers(shape_of(conv->weight), -3, 3),
                              random_integers(SHAPE(conv->weight[0]), -3, 3), zeros(shape)};
    struct operands gradients = {zeros(values.input.shape), zeros(values.weight.shape),
                                 zeros(values.bias.shape), random_integers(shape, -3, 3)};

    ag_tensor *input = ag_require_grad(placed(conv, values.input));
    ag_tensor *weight = ag_require_grad(placed(conv, values.weight));
    ag_tensor *bias = ag_require_grad(placed(conv, values.bias));
    ag_scope_begin();
    ag_tensor *output = ag_keep(ag_conv2d(input, weight, bias, &conv->options));
    ag_backward(ag_sum(ag_mul(placed(conv, gradients.output), output), AG_ALL, false));
    assert_ok(ag_scope_end());

    for (int64_t position = 0; position < values.output.count; position++)
        add_output(conv, &values, &gradients, position);
    ag_dtype dtype = ag_dtype_of(output);
    assert_exact(output, rounded_to(dtype, values.output));
    ag_release(output);
    assert_exact(ag_grad(input), rounded_to(dtype, gradients.input));
    assert_exact(ag_grad(weight), rounded_to(dtype, gradients.weight));
    assert_exact(ag_grad(bias), rounded_to(dtype, gradients.bias));
}

static void check_convolutions(const struct convolution *convolutions, int count) {
    for (int i = 0; i < count; i++) {
        name_case("convolution %d", i);
        check_convolution(&convolutions[i]);
    }
}

TEST(settings_and_placements) {
    static const struct convolution convolutions[] = {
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
    static const struct convolution convolutions[] = {
        {{9, 2, 40, 44}, {3, 2, 3, 3}, {.padding = {1, 1}}},
        {{2, 70, 18, 18}, {52, 70, 3, 3}, {.padding = {1, 1}}},
        {{1, 15, 2, 700}, {2, 15, 3, 3}, {.padding = {1, 1}}},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(channels_last) {
    static const struct convolution convolutions[] = {
        {{2, 8, 9, 7}, {12, 8, 3, 2}, {{2, 1}, {1, 1}}, .channels_last = true},
        {{2, 5, 6, 7}, {3, 5, 2, 3}, .channels_last = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* These reach matrix units: with operands rearranged, with channels added, and as they are. */
TEST(narrow_floats) {
    static const struct convolution convolutions[] = {
        {{3, 24, 20, 18}, {40, 24, 3, 3}, {.padding = {1, 1}}, .narrow = true},
        {{2, 19, 9, 11}, {16, 19, 3, 2}, {{2, 2}, {1, 0}}, OFFSET, .narrow = true},
        {{2, 34, 7, 6}, {36, 17, 2, 2}, {.groups = 2}, .narrow = true},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* With lines of a multiple of four and not, several rows and channels to a group, and splits. */
TEST(depthwise) {
    static const struct convolution convolutions[] = {
        {{3, 6, 9, 12}, {6, 1, 3, 3}, {.padding = {1, 1}, .groups = 6}, .narrow = true},
        {{2, 4, 11, 16}, {6, 2, 5, 4}, {{1, 2}, {2, 1}, .groups = 2}, .channels_last = true},
        {{4, 2, 50, 51}, {2, 1, 2, 3}, {.dilation = {2, 1}, .groups = 2}, STRIDED},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

TEST(empty_operands) {
    static const struct convolution convolutions[] = {
        {{0, 3, 5, 5}, {4, 3, 3, 3}},
        {{2, 0, 5, 5}, {4, 0, 3, 3}},
    };
    check_convolutions(convolutions, LENGTH(convolutions));
}

/* A GPU compiles three kernels for each window, so it gets fewer. */
TEST(random_settings) {
    for (int i = 0; i < (on_cpu() ? 400 : 2); i++) {
        name_case("draw %d", i);
        int64_t groups = 1 + draw_below(3), channels = 1 + draw_below(4);
        struct convolution conv = {.options.groups = (int)groups};
        conv.placement = (enum placement)draw_below(PLACEMENT_COUNT);
        conv.input[0] = 1 + draw_below(3);
        conv.input[1] = groups * channels;
        conv.weight[0] = groups * (1 + draw_below(7));
        conv.weight[1] = channels;
        for (int axis = 0; axis < 2; axis++) {
            conv.weight[2 + axis] = 1 + draw_below(4);
            conv.options.stride[axis] = 1 + (int)draw_below(3);
            conv.options.padding[axis] = (int)draw_below(5);
            conv.options.dilation[axis] = 1 + (int)draw_below(3);
            int64_t least = (conv.weight[2 + axis] - 1) * conv.options.dilation[axis] + 1 -
                            (int64_t)2 * conv.options.padding[axis];
            conv.input[2 + axis] = larger(least, 1) + draw_below(20);
        }
        check_convolution(&conv);
    }
}

SUITE(CASE(settings_and_placements), CASE(sizes_that_are_cut_into_parts), CASE(channels_last),
      CASE(narrow_floats), CASE(depthwise), CASE(empty_operands), CASE(random_settings))
