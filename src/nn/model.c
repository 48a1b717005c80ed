/* Models and their layers. */
#include "autograd/call.h"
#include "base/array.h"

#include <math.h>
#include <stdlib.h>

struct ag_layer {
    ag_tensor *(*forward)(const ag_layer *, ag_tensor *);
    ag_tensor *weight, *bias;
    ag_conv2d_options options;
    ag_layer *older;
};

struct ag_model {
    ag_device *device;
    ARRAY(ag_tensor *) parameters;
    ag_layer *layers;
};

ag_model *ag_model_create(ag_device *device) {
    if (check_handle(device, "model_create", "the device") != AG_OK)
        return NULL;
    ag_model *model = calloc(1, sizeof *model);
    if (model)
        model->device = device;
    else
        scope_report(FAIL_HOST_MEMORY());
    return model;
}

static void drop_parameters_after(ag_model *model, int count) {
    while (model->parameters.count > count)
        ag_release(model->parameters.items[--model->parameters.count]);
}

void ag_model_free(ag_model *model) {
    if (!model)
        return;
    drop_parameters_after(model, 0);
    while (model->layers) {
        ag_layer *layer = model->layers;
        model->layers = layer->older;
        free(layer);
    }
    free(model->parameters.items);
    free(model);
}

ag_tensor *ag_model_add_parameter(ag_model *model, ag_tensor *initial) {
    if (check_handle(model, "model_add_parameter", "the model") != AG_OK)
        return NULL;
    scope_enter();
    if (!ARRAY_RESERVE(&model->parameters, 1))
        scope_report(FAIL_HOST_MEMORY());
    ag_tensor *parameter = ag_require_grad(ag_clone(ag_to(ag_detach(initial), model->device)));
    if (parameter)
        model->parameters.items[model->parameters.count++] = ag_keep(parameter);
    scope_leave();
    return parameter;
}

int ag_model_parameter_count(const ag_model *model) { return model ? model->parameters.count : 0; }

ag_tensor *ag_model_parameter(ag_model *model, int position) {
    if (check_handle(model, "model_parameter", "the model") != AG_OK)
        return NULL;
    if (position >= 0 && position < model->parameters.count)
        return model->parameters.items[position];
    scope_report(FAIL(AG_INVALID_ARGUMENT, "model_parameter: there is no parameter %d among %d",
                      position, model->parameters.count));
    return NULL;
}

/* Uniform within 1 / sqrt(fan in), as in PyTorch. */
static ag_tensor *add_uniform(ag_model *model, ag_dims shape, double fan_in) {
    double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    ag_tensor *unit = ag_rand(model->device, shape);
    return ag_model_add_parameter(model,
                                  ag_sub(ag_mul(unit, ag_number(2 * bound)), ag_number(bound)));
}

static ag_layer *add_layer(ag_model *model, ag_layer settings, ag_dims weight_shape) {
    double fan_in = 1;
    for (int d = 1; d < weight_shape.count; d++)
        fan_in *= (double)weight_shape.values[d];
    int parameters = model->parameters.count;

    scope_enter();
    settings.weight = add_uniform(model, weight_shape, fan_in);
    settings.bias = add_uniform(model, AG_DIMS(weight_shape.values[0]), fan_in);
    ag_layer *layer = settings.bias ? malloc(sizeof *layer) : NULL;
    if (layer) {
        *layer = settings;
        layer->older = model->layers;
        model->layers = layer;
    } else {
        drop_parameters_after(model, parameters);
        if (scope_status() == AG_OK)
            scope_report(FAIL_HOST_MEMORY());
    }
    scope_leave();
    return layer;
}

static ag_tensor *forward_linear(const ag_layer *layer, ag_tensor *input) {
    return ag_linear(input, layer->weight, layer->bias);
}

ag_layer *ag_linear_layer(ag_model *model, int64_t inputs, int64_t outputs) {
    if (check_handle(model, "linear_layer", "the model") != AG_OK)
        return NULL;
    if (inputs < 0 || outputs < 0) {
        scope_report(FAIL(AG_INVALID_ARGUMENT, "linear_layer: a size is negative"));
        return NULL;
    }
    return add_layer(model, (ag_layer){.forward = forward_linear}, AG_DIMS(outputs, inputs));
}

static ag_tensor *forward_conv2d(const ag_layer *layer, ag_tensor *input) {
    return ag_conv2d(input, layer->weight, layer->bias, &layer->options);
}

ag_layer *ag_conv2d_layer(ag_model *model, int64_t input_channels, int64_t output_channels,
                          ag_dims window, const ag_conv2d_options *options) {
    if (check_handle(model, "conv2d_layer", "the model") != AG_OK)
        return NULL;
    ag_layer settings = {.forward = forward_conv2d};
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
    if (problem) {
        scope_report(FAIL(AG_INVALID_ARGUMENT, "conv2d_layer: %s", problem));
        return NULL;
    }
    return add_layer(model, settings,
                     AG_DIMS(output_channels, input_channels / groups, window.values[0],
                             window.values[window.count - 1]));
}

ag_tensor *ag_forward(const ag_layer *layer, ag_tensor *input) {
    return check_handle(layer, "forward", "the layer") == AG_OK ? layer->forward(layer, input)
                                                                : NULL;
}
