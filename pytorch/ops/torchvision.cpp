// torchvision's own operators. It may be imported later, or never, so each is served from its first
// call on.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

void nms(Call &call) {
    call.give(engine->op_nms(call, call.tensor("dets"), call.tensor("scores"),
                             call.real("iou_threshold")));
}

roi_align regions_of(Call &call) {
    return {call.tensor("rois"),
            call.real("spatial_scale"),
            {call.integer("pooled_height"), call.integer("pooled_width")},
            call.integer("sampling_ratio"),
            call.flag("aligned")};
}

void roi_align_forward(Call &call) {
    roi_align given = regions_of(call);
    call.give(engine->op_roi_align(call, call.tensor("input"), &given));
}

layout images_of(Call &call) {
    return call.shape({call.integer("batch_size"), call.integer("channels"), call.integer("height"),
                       call.integer("width")});
}

void roi_align_backward(Call &call) {
    roi_align given = regions_of(call);
    layout images = images_of(call);
    call.give(engine->op_roi_align_gradient(call, call.tensor("grad"), &images, &given));
}

roi_pool pooled_regions_of(Call &call) {
    return {call.tensor("rois"),
            call.real("spatial_scale"),
            {call.integer("pooled_height"), call.integer("pooled_width")},
            call.tensor("argmax?")};
}

void roi_pool_forward(Call &call) {
    roi_pool given = pooled_regions_of(call);
    call.give(engine->op_roi_pool(call, call.tensor("input"), &given));
    call.give(given.positions);
}

void roi_pool_backward(Call &call) {
    roi_pool given = pooled_regions_of(call);
    layout images = images_of(call);
    call.give(engine->op_roi_pool_gradient(call, call.tensor("grad"), &images, &given));
}

deform_conv deformation_of(Call &call) {
    const view *mask = call.tensor("mask");
    deform_conv conv{{call.tensor("input"), call.tensor("weight"), call.tensor("offset"),
                      call.flag("use_mask") ? mask : nullptr, call.tensor("bias")},
                     {call.integer("stride_h"), call.integer("stride_w")},
                     {call.integer("pad_h"), call.integer("pad_w")},
                     {call.integer("dilation_h"), call.integer("dilation_w")},
                     call.integer("groups"),
                     call.integer("offset_groups")};
    for (const view *operand : conv.operands)
        require_one_dtype({conv.operands[DEFORM_IMAGES], operand, call.tensor("grad?")});
    call.lay_out(Call::CONTIGUOUS);
    return conv;
}

void deform_conv_forward(Call &call) {
    deform_conv conv = deformation_of(call);
    call.give(engine->op_deform_conv(call, &conv));
}

void deform_conv_backward(Call &call) {
    deform_conv conv = deformation_of(call);
    const view *mask = call.tensor("mask"), *gradients[DEFORM_OPERANDS];
    engine->op_deform_conv_gradients(call, &conv, call.tensor("grad"), gradients);
    for (const view *gradient : gradients)
        call.give(gradient ? gradient : engine->op_zeros(call, mask, mask->dtype, &mask->layout));
}

} // namespace

void install_torchvision() {
    using torch::CppFunction;
    torch::Library &library = library_for(c10::DispatchKey::PrivateUse1, "torchvision");
    library.impl("nms", CppFunction::makeFromBoxedFunction<&serve<nms>>());
    library.impl("roi_align", CppFunction::makeFromBoxedFunction<&serve<roi_align_forward>>());
    library.impl("_roi_align_backward",
                 CppFunction::makeFromBoxedFunction<&serve<roi_align_backward>>());
    library.impl("roi_pool", CppFunction::makeFromBoxedFunction<&serve<roi_pool_forward>>());
    library.impl("_roi_pool_backward",
                 CppFunction::makeFromBoxedFunction<&serve<roi_pool_backward>>());
    library.impl("deform_conv2d",
                 CppFunction::makeFromBoxedFunction<&serve<deform_conv_forward>>());
    library.impl("_deform_conv2d_backward",
                 CppFunction::makeFromBoxedFunction<&serve<deform_conv_backward>>());
}

} // namespace anygpu
