/* Making and copying tensors. */
#include "ops/core/creation.h"
#include "autograd/call.h"
#include "ops/math/random.h"
#include "routes/routes.h"

static bool begin_factory(struct call *call, const char *name, ag_device *device, ag_dims dims,
                          struct layout *shape) {
    if (check_handle(device, name, "the device") != AG_OK || !call_begin(call, name, NO_INPUTS))
        return false;
    shape_from_dims(&call->frame, dims, false, shape);
    return true;
}

#define FACTORY(name, dims, result)                                                                \
    struct call call;                                                                              \
    struct layout layout;                                                                          \
    return begin_factory(&call, name, device, dims, &layout) ? call_end(&call, result) : NULL

ag_tensor *ag_from_data(ag_device *device, ag_dtype dtype, ag_dims shape, const void *data) {
    FACTORY("from_data", shape, op_from_host(&call.frame, device->stream, dtype, &layout, data));
}

ag_tensor *ag_full(ag_device *device, ag_dtype dtype, ag_dims shape, double value) {
    FACTORY("full", shape, op_full(&call.frame, device->stream, dtype, &layout, REAL(value)));
}

ag_tensor *ag_zeros(ag_device *device, ag_dtype dtype, ag_dims shape) {
    FACTORY("zeros", shape, op_full(&call.frame, device->stream, dtype, &layout, INTEGER(0)));
}

ag_tensor *ag_ones(ag_device *device, ag_dtype dtype, ag_dims shape) {
    FACTORY("ones", shape, op_full(&call.frame, device->stream, dtype, &layout, INTEGER(1)));
}

ag_tensor *ag_arange(ag_device *device, ag_dtype dtype, int64_t count) {
    FACTORY("arange", AG_DIMS(count), op_arange(&call.frame, device->stream, dtype, &layout));
}

#define RANDOM_FACTORY(name, result)                                                               \
    struct generator generator = device_generator(device ? device->stream : NULL);                 \
    FACTORY(name, shape, result)

ag_tensor *ag_rand(ag_device *device, ag_dims shape) {
    RANDOM_FACTORY("rand", op_uniform(&call.frame, &generator, AG_FLOAT32, &layout, 0, 1));
}

ag_tensor *ag_randn(ag_device *device, ag_dims shape) {
    RANDOM_FACTORY("randn", op_normal(&call.frame, &generator, AG_FLOAT32, &layout, 0, 1));
}

ag_tensor *ag_randint(ag_device *device, ag_dims shape, int64_t low, int64_t high) {
    RANDOM_FACTORY("randint", op_random_integers(&call.frame, &generator, &layout, low, high));
}

ag_tensor *ag_number(double value) {
    struct call call;
    return call_begin(&call, "number", NO_INPUTS) ? call_end(&call, REAL(value)) : NULL;
}

ag_tensor *ag_integer(int64_t value) {
    struct call call;
    return call_begin(&call, "integer", NO_INPUTS) ? call_end(&call, INTEGER(value)) : NULL;
}

/* ---- Copies */

static ag_tensor *end_copy(struct call *call, const struct view *result) {
    call_record(call, result, pass_gradient);
    return call_end(call, result);
}

ag_tensor *ag_clone(ag_tensor *tensor) {
    struct call call;
    if (!call_begin(&call, "clone", INPUTS(tensor)))
        return NULL;
    return end_copy(&call, op_clone(&call.frame, &tensor->view, tensor->view.dtype));
}

ag_tensor *ag_contiguous(ag_tensor *tensor) {
    struct call call;
    if (!call_begin(&call, "contiguous", INPUTS(tensor)))
        return NULL;
    return end_copy(&call, op_contiguous(&call.frame, &tensor->view));
}

ag_tensor *ag_cast(ag_tensor *tensor, ag_dtype dtype) {
    struct call call;
    if (!call_begin(&call, "cast", INPUTS(tensor)))
        return NULL;
    return end_copy(&call, op_cast(&call.frame, &tensor->view, dtype));
}

ag_tensor *ag_to(ag_tensor *tensor, ag_device *device) {
    struct call call;
    if (check_handle(device, "to", "the device") != AG_OK ||
        !call_begin(&call, "to", INPUTS(tensor)))
        return NULL;
    return end_copy(&call, op_move(&call.frame, &tensor->view, device->stream));
}
