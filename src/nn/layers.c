#include "nn/model.h"

#include <math.h>
#include <stdlib.h>

/* Opens the scope in which the layer's first values are made. */
static bool layer_begin(const char *caller, const ag_model *model, const char *problem) {
    if (check_handle(model, caller, "the model") != AG_OK)
        return false;
    if (problem)
        REJECT("%s: %s", caller, problem);
    else
        scope_enter();
    return !problem;
}

/* The settings hold those values, of which the layer gets parameters. */
static ag_layer *layer_end(ag_model *model, const char *name, ag_layer settings) {
    int parameters = model->parameters.list.count;
    settings.weight = model_add(model, true, name, ".weight", settings.weight);
    if (settings.bias)
        settings.bias = model_add(model, true, name, ".bias", settings.bias);
    ag_layer *layer = scope_status() == AG_OK ? malloc(sizeof *layer) : NULL;
    if (layer) {
        *layer = settings;
        layer->older = model->layers;
        model->layers = layer;
    } else {
        named_truncate(&model->parameters, parameters);
        if (scope_status() == AG_OK)
            scope_report(FAIL_HOST_MEMORY());
    }
    scope_leave();
    return layer;
}

static ag_tensor *uniform_within(ag_device *device, ag_dims shape, double bound) {
    return ag_sub(ag_mul(ag_rand(device, shape), ag_number(2 * bound)), ag_number(bound));
}

static ag_layer *end_with_product(ag_model *model, const char *name, ag_layer settings,
                                  ag_dims weight_shape) {
    double fan_in = 1;
    for (int d = 1; d < weight_shape.count; d++)
        fan_in *= (double)weight_shape.values[d];
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    settings.weight = uniform_within(model->device, weight_shape, bound);
    settings.bias = uniform_within(model->device, AG_DIMS(weight_shape.values[0]), bound);
    return layer_end(model, name, settings);
}

static const char *problem_with_sizes(int64_t first, int64_t second) {
    return first < 0 || second < 0 ? "a size is negative" : NULL;
}

static ag_tensor *forward_linear(const ag_layer *layer, ag_tensor *input) {
    return ag_linear(input, layer->weight, layer->bias);
}

ag_layer *ag_linear_layer(ag_model *model, const char *name, int64_t inputs, int64_t outputs) {
    if (!layer_begin("linear_layer", model, problem_with_sizes(inputs, outputs)))
        return NULL;
    return end_with_product(model, name, (ag_layer){forward_linear}, AG_DIMS(outputs, inputs));
}

static ag_tensor *forward_conv2d(const ag_layer *layer, ag_tensor *input) {
    return ag_conv2d(input, layer->weight, layer->bias, &layer->options);
}

ag_layer *ag_conv2d_layer(ag_model *model, const char *name, int64_t input_channels,
                          int64_t output_channels, ag_dims window,
                          const ag_conv2d_options *options) {
    ag_layer settings = {forward_conv2d};
    if (options)
        settings.options = *options;
    int groups = settings.options.groups ? settings.options.groups : 1;
    const char *problem = NULL;
    if (window.count < 1 || window.count > 2 || !window.values || window.values[0] < 1 ||
        window.values[window.count - 1] < 1)
        problem = "a window is one positive size or two";
    else if (groups < 1 || input_channels < 1 || output_channels < 1 || input_channels % groups ||
             output_channels % groups)
        problem = "both counts of channels must be positive multiples of the groups";
    if (!layer_begin("conv2d_layer", model, problem))
        return NULL;
    return end_with_product(model, name, settings,
                            AG_DIMS(output_channels, input_channels / groups, window.values[0],
                                    window.values[window.count - 1]));
}

static ag_tensor *forward_embedding(const ag_layer *layer, ag_tensor *input) {
    return ag_embedding(layer->weight, input);
}

ag_layer *ag_embedding_layer(ag_model *model, const char *name, int64_t rows, int64_t width) {
    if (!layer_begin("embedding_layer", model, problem_with_sizes(rows, width)))
        return NULL;
    return layer_end(model, name,
                     (ag_layer){forward_embedding, ag_randn(model->device, AG_DIMS(rows, width))});
}

static ag_tensor *forward_layer_norm(const ag_layer *layer, ag_tensor *input) {
    return ag_layer_norm(input, layer->weight, layer->bias, layer->epsilon);
}

ag_layer *ag_layer_norm_layer(ag_model *model, const char *name, int64_t width, double epsilon) {
    if (!layer_begin("layer_norm_layer", model, problem_with_sizes(width, 0)))
        return NULL;
    return layer_end(
        model, name,
        (ag_layer){forward_layer_norm, ag_ones(model->device, AG_FLOAT32, AG_DIMS(width)),
                   ag_zeros(model->device, AG_FLOAT32, AG_DIMS(width)), .epsilon = epsilon});
}

ag_tensor *ag_forward(const ag_layer *layer, ag_tensor *input) {
    return check_handle(layer, "forward", "the layer") == AG_OK ? layer->forward(layer, input)
                                                                : NULL;
}
