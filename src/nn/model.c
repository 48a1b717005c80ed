#include "nn/model.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

ag_tensor *named_add(struct named_tensors *named, const char *prefix, const char *name,
                     const char *suffix, ag_tensor *tensor) {
    if (!tensor)
        return NULL;
    struct text joined = {0};
    text_append(&joined, "%s%s%s", prefix, name, suffix);
    if (!joined.failed &&
        ARRAY_PUSH(&named->list, ((ag_named_tensor){joined.characters.items, tensor})))
        return ag_keep(tensor);
    text_free(&joined);
    scope_report(FAIL_HOST_MEMORY());
    return NULL;
}

void named_truncate(struct named_tensors *named, int count) {
    while (named->list.count > count) {
        ag_named_tensor *last = &named->list.items[--named->list.count];
        free((char *)last->name);
        ag_release(last->tensor);
    }
}

void named_free(struct named_tensors *named) {
    named_truncate(named, 0);
    free(named->list.items);
}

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

void ag_model_free(ag_model *model) {
    if (!model)
        return;
    named_free(&model->parameters);
    named_free(&model->buffers);
    while (model->layers) {
        ag_layer *layer = model->layers;
        model->layers = layer->older;
        free(layer);
    }
    free(model);
}

static ag_tensor *find_in(const struct named_tensors *named, const char *name, const char *suffix) {
    size_t length = strlen(name);
    for (int i = 0; i < named->list.count; i++) {
        const char *own = named->list.items[i].name;
        if (strncmp(own, name, length) == 0 && strcmp(own + length, suffix) == 0)
            return named->list.items[i].tensor;
    }
    return NULL;
}

static ag_tensor *find(const ag_model *model, const char *name, const char *suffix) {
    ag_tensor *parameter = find_in(&model->parameters, name, suffix);
    return parameter ? parameter : find_in(&model->buffers, name, suffix);
}

ag_tensor *model_add(ag_model *model, bool is_parameter, const char *name, const char *suffix,
                     ag_tensor *initial) {
    const char *caller = is_parameter ? "model_add_parameter" : "model_add_buffer";
    if (check_handle(model, caller, "the model") != AG_OK ||
        check_handle(name, caller, "the name") != AG_OK)
        return NULL;
    scope_enter();
    if (!*name || find(model, name, suffix))
        REJECT("%s: the name '%s%s' is %s", caller, name, suffix, *name ? "taken" : "empty");
    ag_tensor *own = ag_clone(ag_contiguous(ag_to(ag_detach(initial), model->device)));
    own = is_parameter ? named_add(&model->parameters, "", name, suffix, ag_require_grad(own))
                       : named_add(&model->buffers, "", name, suffix, own);
    scope_leave();
    return own;
}

ag_tensor *ag_model_add_parameter(ag_model *model, const char *name, ag_tensor *initial) {
    return model_add(model, true, name, "", initial);
}

ag_tensor *ag_model_add_buffer(ag_model *model, const char *name, ag_tensor *initial) {
    return model_add(model, false, name, "", initial);
}

ag_tensor *ag_model_find(ag_model *model, const char *name) {
    if (check_handle(model, "model_find", "the model") != AG_OK ||
        check_handle(name, "model_find", "the name") != AG_OK)
        return NULL;
    ag_tensor *found = find(model, name, "");
    if (!found)
        REJECT("model_find: nothing is named '%s'", name);
    return found;
}

int ag_model_parameter_count(const ag_model *model) {
    return model ? model->parameters.list.count : 0;
}

static ag_named_tensor parameter_at(const char *caller, const ag_model *model, int position) {
    if (check_handle(model, caller, "the model") != AG_OK)
        return (ag_named_tensor){0};
    int count = model->parameters.list.count;
    if (position >= 0 && position < count)
        return model->parameters.list.items[position];
    REJECT("%s: there is no parameter %d among %d", caller, position, count);
    return (ag_named_tensor){0};
}

ag_tensor *ag_model_parameter(ag_model *model, int position) {
    return parameter_at("model_parameter", model, position).tensor;
}

const char *ag_model_parameter_name(ag_model *model, int position) {
    return parameter_at("model_parameter_name", model, position).name;
}
