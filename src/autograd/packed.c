#include "anygpu/packed.h"

#include "autograd/call.h"
#include "ops/math/quantize.h"

static enum format format_named(struct frame *frame, const char *name) {
    return op_format_named(frame, name ? name : "");
}

static struct packed weight_of_call(struct call *call, const ag_packed *weight) {
    const ag_tensor *scales = weight->scales;
    if (scales && scales->view.kind == VIEW_NUMBER)
        frame_reject(&call->frame, "it needs a tensor where it was given a number");
    if (scales && scales->node && scope_records_gradients())
        frame_reject(&call->frame, "a packed weight's scales have no gradient; detach them");
    return (struct packed){format_named(&call->frame, weight->format),
                           weight->rows,
                           weight->columns,
                           &weight->bytes->view,
                           scales ? &scales->view : NULL,
                           weight->group};
}

ag_status ag_quantize(ag_tensor *weight, const char *format, int64_t group, ag_packed *packed) {
    struct call call;
    if (!packed)
        return check_handle(packed, "quantize", "the packed weight");
    *packed = (ag_packed){0};
    if (!call_begin(&call, "quantize", INPUTS(weight)))
        return call.frame.status;
    struct frame *frame = &call.frame;
    struct packed made = op_quantize(frame, &weight->view, format_named(frame, format), group);
    if (frame_failed(frame))
        return call_end_without_result(&call);
    ag_tensor *bytes = tensor_create(made.bytes), *scales = tensor_create(made.scales);
    if (!bytes || !scales)
        frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    ag_status status = call_end_without_result(&call);
    if (status != AG_OK) {
        ag_release(bytes);
        ag_release(scales);
        return status;
    }
    scope_adopt(bytes);
    scope_adopt(scales);
    *packed = (ag_packed){formats[made.format].name, made.rows, made.columns, bytes, scales, group};
    return AG_OK;
}

ag_tensor *ag_unpack(const ag_packed *weight, ag_dtype dtype) {
    struct call call;
    if (check_handle(weight, "unpack", "the weight") != AG_OK ||
        !call_begin(&call, "unpack", INPUTS(weight->bytes)))
        return NULL;
    struct packed packed = weight_of_call(&call, weight);
    return call_end(&call, op_unpack(&call.frame, &packed, dtype));
}

enum { OF_INPUT, OF_BYTES, OF_BIAS };

static const struct view *packed_linear_gradient(struct frame *frame, const struct node *node,
                                                 int input, const struct view *gradient) {
    if (input == OF_BIAS)
        return gradient;
    struct packed weight = node->packed;
    weight.bytes = node_saved(node, SAVED_FIRST);
    weight.scales = node_saved(node, SAVED_SECOND);
    return op_packed_linear_gradient(frame, gradient, &weight);
}

ag_tensor *ag_packed_linear(ag_tensor *input, const ag_packed *weight, ag_tensor *bias) {
    struct call call;
    if (check_handle(weight, "packed_linear", "the weight") != AG_OK ||
        !call_begin(&call, "packed_linear", INPUTS_WITH_OPTIONAL(1, input, weight->bytes, bias)))
        return NULL;
    struct packed packed = weight_of_call(&call, weight);
    const struct view *result =
        op_packed_linear(&call.frame, call_narrow(&call, input), &packed, call_narrow(&call, bias));
    struct node *node = call_record(&call, result, packed_linear_gradient);
    if (node && node_wants(node, OF_INPUT)) {
        node->packed = packed;
        node_save(node, SAVED_FIRST, packed.bytes);
        if (packed.scales)
            node_save(node, SAVED_SECOND, packed.scales);
    }
    return call_end(&call, result);
}
