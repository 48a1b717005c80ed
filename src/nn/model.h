#ifndef ANYGPU_NN_MODEL_H
#define ANYGPU_NN_MODEL_H

#include "autograd/call.h"
#include "base/array.h"

/* A list of tensors, which owns their names and a reference to each tensor. */
struct named_tensors {
    ARRAY(ag_named_tensor) list;
};

/* The name is the three parts joined. A failure, or a NULL tensor, is the scope's to report. */
ag_tensor *named_add(struct named_tensors *, const char *prefix, const char *name,
                     const char *suffix, ag_tensor *tensor);
void named_truncate(struct named_tensors *, int count);
void named_free(struct named_tensors *);

struct ag_layer {
    ag_tensor *(*forward)(const ag_layer *, ag_tensor *);
    ag_tensor *weight, *bias;
    ag_conv2d_options options;
    double epsilon;
    ag_layer *older;
};

struct ag_model {
    ag_device *device;
    struct named_tensors parameters, buffers;
    ag_layer *layers;
};

/* Adds a parameter, or else a buffer, whose name is the two parts joined. */
ag_tensor *model_add(ag_model *model, bool is_parameter, const char *name, const char *suffix,
                     ag_tensor *initial);

#endif
