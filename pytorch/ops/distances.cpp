// Distances between rows, and changes of their lengths.
#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// The gradient comes first, under a name that depends on PyTorch's release.
void cdist(Call &call) {
    const view *first = call.tensor("x1"), *second = call.tensor("x2"),
               *distances = call.tensor("cdist?");
    call.give(distances ? engine->op_cdist_gradient(call, call.tensor(call[0]), first, second,
                                                    call.real("p"), distances)
                        : engine->op_cdist(call, first, second, call.real("p")));
}

void pdist(Call &call) {
    const view *rows = call.tensor("self");
    call.give(call["pdist?"].isTensor()
                  ? engine->op_pdist_gradient(call, call.tensor(call[0]), rows, call.real("p"))
                  : engine->op_pdist(call, rows, call.real("p")));
}

void renorm(Call &call) {
    call.give(engine->op_renorm(call, call.tensor("self"), call.integer("dim"), call.real("p"),
                                call.real("maxnorm")));
}

void weight_norm(Call &call) {
    const view *lengths = call.tensor("g"), *norms = nullptr;
    call.give(engine->op_weight_norm(call, call.tensor("v"), lengths, call.integer("dim"), &norms));
    call.give(engine->op_reshape(call, norms, &lengths->layout));
}

void weight_norm_backward(Call &call) {
    const view *directions = call.tensor("saved_v"), *norms = call.tensor("saved_norms"),
               *gradients[2];
    Call::require(norms->layout.rank == directions->layout.rank);
    engine->op_weight_norm_gradients(call, call.tensor("grad_w"), directions,
                                     call.tensor("saved_g"), norms, gradients);
    call.give(gradients[0]);
    call.give(gradients[1]);
}

} // namespace

void install_distances(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"_cdist_forward _cdist_backward", cdist, "compute_mode"},
        {"_pdist_forward _pdist_backward", pdist},
        {"renorm.out", renorm},
        {"_weight_norm_interface", weight_norm},
        {"_weight_norm_interface_backward", weight_norm_backward, "dim"},
    });
    // clang-format on
}

} // namespace anygpu
