/* Models and layers. Failures stick to the scope, as scope.h describes. */
#ifndef ANYGPU_NN_H
#define ANYGPU_NN_H

#include "anygpu/operators.h"

/* A model owns layers, and tensors with distinct names, on one device. */
typedef struct ag_model ag_model;
typedef struct ag_layer ag_layer;

/* Scopes do not own models: the caller passes it to ag_model_free. */
AG_API ag_model *ag_model_create(ag_device *device);
/* Frees its layers and releases its tensors. NULL is ignored. */
AG_API void ag_model_free(ag_model *model);

/* ---- Tensors and names that these return belong to the model. */

/* Adds a parameter: a leaf that starts as a copy of the float tensor `initial`. The name is copied.
 * Fails if it is empty or taken. */
AG_API ag_tensor *ag_model_add_parameter(ag_model *model, const char *name, ag_tensor *initial);
/* The same, for state that is saved but not trained, such as a norm's running moments. */
AG_API ag_tensor *ag_model_add_buffer(ag_model *model, const char *name, ag_tensor *initial);
/* The parameter or buffer of that name. Fails if there is none. */
AG_API ag_tensor *ag_model_find(ag_model *model, const char *name);

/* 0 for NULL. */
AG_API int ag_model_parameter_count(const ag_model *model);
/* Parameters in the order they were added. These fail on a position that is out of range. */
AG_API ag_tensor *ag_model_parameter(ag_model *model, int position);
AG_API const char *ag_model_parameter_name(ag_model *model, int position);

/* ---- Layers belong to the model. Each adds the parameter "NAME.weight" and then, but for an
 * embedding, "NAME.bias", which start as PyTorch's do. One that fails adds nothing. */

AG_API ag_layer *ag_linear_layer(ag_model *model, const char *name, int64_t inputs,
                                 int64_t outputs);
/* `window` holds one size for a square, or two. `options` may be NULL. */
AG_API ag_layer *ag_conv2d_layer(ag_model *model, const char *name, int64_t input_channels,
                                 int64_t output_channels, ag_dims window,
                                 const ag_conv2d_options *options);
AG_API ag_layer *ag_embedding_layer(ag_model *model, const char *name, int64_t rows, int64_t width);
AG_API ag_layer *ag_layer_norm_layer(ag_model *model, const char *name, int64_t width,
                                     double epsilon);
/* Applies the layer's operator. The result belongs to the scope. */
AG_API ag_tensor *ag_forward(const ag_layer *layer, ag_tensor *input);

#endif
