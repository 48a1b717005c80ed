/* Both kinds of pooling and their gradients, as PyTorch defines them. */
#include "support/arrays.h"

struct pooling {
    struct shape input;
    int64_t window[2];
    ag_pool2d_options options;
    enum placement placement;
};

static int64_t stride_of(const struct pooling *pooling, int axis) {
    return pooling->options.stride[axis] ? pooling->options.stride[axis] : pooling->window[axis];
}

static int64_t source_of(const struct pooling *pooling, int axis, int64_t position, int64_t tap) {
    return position * stride_of(pooling, axis) - pooling->options.padding[axis] +
           tap * larger(pooling->options.dilation[axis], 1);
}

/* In ceil mode a last window may hang over the padding, if it starts within the input and the one
 * before left something uncovered. */
static int64_t output_size(const struct pooling *pooling, int axis) {
    int64_t size = pooling->input.sizes[2 + axis], last_tap = pooling->window[axis] - 1, count = 0;
    int64_t end = size + pooling->options.padding[axis];
    while (source_of(pooling, axis, count, last_tap) < end)
        count++;
    return count + (pooling->options.ceil_mode && source_of(pooling, axis, count, 0) < size &&
                    source_of(pooling, axis, count - 1, last_tap) < end - 1);
}

/* Lists the input's positions under one window, and returns an average's divisor. */
static int64_t list_window(const struct pooling *pooling, struct shape output, int64_t position,
                           int64_t *listed, int *count) {
    int64_t height = pooling->input.sizes[2], width = pooling->input.sizes[3], padded = 0;
    int64_t line = position / output.sizes[3];
    for (int64_t i = 0; i < pooling->window[0]; i++) {
        for (int64_t j = 0; j < pooling->window[1]; j++) {
            int64_t y = source_of(pooling, 0, line % output.sizes[2], i);
            int64_t x = source_of(pooling, 1, position % output.sizes[3], j);
            padded +=
                y < height + pooling->options.padding[0] && x < width + pooling->options.padding[1];
            if (y >= 0 && y < height && x >= 0 && x < width)
                listed[(*count)++] = (line / output.sizes[2] * height + y) * width + x;
        }
    }
    return pooling->options.exclude_padding ? *count : padded;
}

static void check_pooling(const struct pooling *pooling, bool maximum) {
    struct array x = random_integers(pooling->input, -9, 3), x_gradient = zeros(x.shape);
    struct array y = zeros(SHAPE(x.shape.sizes[0], x.shape.sizes[1], output_size(pooling, 0),
                                 output_size(pooling, 1)));
    struct array y_gradient = random_integers(y.shape, -3, 3);
    ag_tensor *input = ag_require_grad(place(x, AG_FLOAT32, pooling->placement));
    ag_tensor *weights = place(y_gradient, AG_FLOAT32, pooling->placement);

    int64_t *listed = scratch(pooling->window[0] * pooling->window[1], sizeof *listed);
    for (int64_t position = 0; position < y.count; position++) {
        int count = 0;
        double share = 1 / (double)list_window(pooling, y.shape, position, listed, &count);
        if (maximum) { /* the average of the first largest alone */
            for (; count > 1; count--)
                if (x.values[listed[count - 1]] > x.values[listed[count - 2]])
                    listed[count - 2] = listed[count - 1];
            share = 1;
        }
        for (int i = 0; i < count; i++) {
            y.values[position] += share * x.values[listed[i]];
            x_gradient.values[listed[i]] += share * y_gradient.values[position];
        }
    }
    ag_dims window = {2, pooling->window};
    ag_tensor *output = (maximum ? ag_max_pool2d : ag_avg_pool2d)(input, window, &pooling->options);
    ag_backward(ag_sum(ag_mul(weights, output), AG_ALL, false));
    assert_close(output, y, maximum ? 0 : 1e-6);
    assert_close(ag_grad(input), x_gradient, maximum ? 0 : 1e-6);
}

TEST(settings_and_placements) {
    static const struct pooling poolings[] = {
        {{4, {2, 3, 8, 24}}, {2, 2}},
        {{4, {2, 3, 7, 9}}, {2, 2}, {.ceil_mode = true}, OFFSET},
        {{4, {2, 3, 9, 8}}, {3, 3}, {{2, 2}, {1, 1}, .ceil_mode = true}, STRIDED},
        {{4, {2, 3, 9, 8}}, {3, 2}, {{1, 3}, {1, 1}, .exclude_padding = true}, TRANSPOSED},
        {{4, {3, 1, 5, 5}}, {2, 2}, {{2, 2}, {1, 1}, .ceil_mode = true}, BROADCAST},
        {{4, {1, 2, 7, 7}}, {7, 7}},
        {{4, {5, 4, 70, 66}}, {2, 2}},
        {{4, {0, 3, 4, 4}}, {2, 2}},
    };
    for (int i = 0; i < LENGTH(poolings); i++) {
        name_case("pooling %d", i);
        check_pooling(&poolings[i], true);
        check_pooling(&poolings[i], false);
    }
}

TEST(random_settings) {
    for (int i = 0; i < (on_cpu() ? 1000 : 8); i++) {
        name_case("draw %d", i);
        bool maximum = i % 2;
        struct pooling pooling = {{4, {2, 1 + draw_below(3)}}};
        pooling.placement = (enum placement)draw_below(PLACEMENT_COUNT);
        pooling.options.ceil_mode = draw_below(2);
        pooling.options.exclude_padding = draw_below(2);
        for (int axis = 0; axis < 2; axis++) {
            int64_t window = pooling.window[axis] = 1 + draw_below(4);
            int dilation = pooling.options.dilation[axis] = maximum ? 1 + (int)draw_below(3) : 1;
            pooling.options.stride[axis] = (int)draw_below(4);
            pooling.options.padding[axis] = (int)draw_below(window / 2 + 1);
            pooling.input.sizes[2 + axis] = (window - 1) * dilation + 1 + draw_below(20);
        }
        check_pooling(&pooling, maximum);
    }
}

TEST(nan_wins_and_minus_infinity_counts) {
    ag_tensor *x = ag_require_grad(ag_view(
        TENSOR(1, NAN, -INFINITY, -INFINITY, 9, 2, -INFINITY, -INFINITY), AG_DIMS(1, 1, 2, 4)));
    assert_values(ag_max_pool2d(ag_detach(x), AG_DIMS(2), NULL), NAN, -INFINITY);
    assert_values(ag_avg_pool2d(x, AG_DIMS(2), NULL), NAN, -INFINITY);
    ag_backward(ag_sum(ag_max_pool2d(x, AG_DIMS(2), NULL), AG_ALL, false));
    assert_values(ag_grad(x), 0, 1, 1, 0, 0, 0, 0, 0);
}

SUITE(CASE(settings_and_placements), CASE(random_settings),
      CASE(nan_wins_and_minus_infinity_counts))
