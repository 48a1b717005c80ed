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

void roi_align_backward(Call &call) {
    roi_align given = regions_of(call);
    layout images = call.shape({call.integer("batch_size"), call.integer("channels"),
                                call.integer("height"), call.integer("width")});
    call.give(engine->op_roi_align_gradient(call, call.tensor("grad"), &images, &given));
}

} // namespace

void install_torchvision() {
    using torch::CppFunction;
    torch::Library &library = library_for(c10::DispatchKey::PrivateUse1, "torchvision");
    library.impl("nms", CppFunction::makeFromBoxedFunction<&serve<nms>>());
    library.impl("roi_align", CppFunction::makeFromBoxedFunction<&serve<roi_align_forward>>());
    library.impl("_roi_align_backward",
                 CppFunction::makeFromBoxedFunction<&serve<roi_align_backward>>());
}

} // namespace anygpu
