/* Models, layers and optimizers. Failures stick to the scope, as scope.h describes. */
#ifndef ANYGPU_NN_H
#define ANYGPU_NN_H

#include "anygpu/operators.h"

/* A model owns layers and their parameters, on one device. Scopes do not own models. */
typedef struct ag_model ag_model;
typedef struct ag_layer ag_layer;
typedef struct ag_optimizer ag_optimizer;

AG_API ag_model *ag_model_create(ag_device *device);
/* Frees its layers too. NULL is ignored. */
AG_API void ag_model_free(ag_model *model);

/* Adds a parameter that starts as a copy of `initial`. The result belongs to the model. */
AG_API ag_tensor *ag_model_add_parameter(ag_model *model, ag_tensor *initial);
AG_API int ag_model_parameter_count(const ag_model *model);
/* Parameters in the order they were added, a layer's weight before its bias. The result belongs
 * to the model. */
AG_API ag_tensor *ag_model_parameter(ag_model *model, int position);

/* Layers with a bias, whose parameters start as PyTorch's do. They belong to the model. */
AG_API ag_layer *ag_linear_layer(ag_model *model, int64_t inputs, int64_t outputs);
/* `window` holds one size for a square, or two. `options` may be NULL. */
AG_API ag_layer *ag_conv2d_layer(ag_model *model, int64_t input_channels, int64_t output_channels,
                                 ag_dims window, const ag_conv2d_options *options);
AG_API ag_tensor *ag_forward(const ag_layer *layer, ag_tensor *input);

/* Stochastic gradient descent over the parameters that the model has now. The optimizer keeps
 * them alive; the caller passes it to ag_optimizer_free. */
AG_API ag_optimizer *ag_sgd(ag_model *model, double learning_rate, double momentum);
AG_API ag_status ag_set_learning_rate(ag_optimizer *optimizer, double learning_rate);
/* Drops the gradients of the optimizer's parameters. */
AG_API ag_status ag_zero_grad(ag_optimizer *optimizer);
/* Updates each parameter that has a gradient. */
AG_API ag_status ag_step(ag_optimizer *optimizer);
/* NULL is ignored. */
AG_API void ag_optimizer_free(ag_optimizer *optimizer);

#endif
