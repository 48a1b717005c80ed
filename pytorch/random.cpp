#include "generator.h"
#include "kernel.h"

namespace anygpu {
namespace {

const view *float_target(Call &call) {
    Call::require(call["self"].toTensor().is_floating_point());
    return call.target();
}

void uniform(Call &call) {
    const view *target = float_target(call);
    generator source = engine_generator(call["generator"]);
    call.give(engine->op_uniform(call, &source, target->dtype, &target->layout,
                                 call["from"].toDouble(), call["to"].toDouble()));
}

void normal(Call &call) {
    const view *target = float_target(call);
    generator source = engine_generator(call["generator"]);
    call.give(engine->op_normal(call, &source, target->dtype, &target->layout,
                                call["mean"].toDouble(), call["std"].toDouble()));
}

void bernoulli(Call &call) {
    const view *target = call.target();
    generator source = engine_generator(call["generator"]);
    call.give(engine->op_cast(
        call, engine->op_bernoulli(call, &source, &target->layout, call["p"].toDouble()),
        target->dtype));
}

void random_integers(Call &call) {
    const view *target = call.target();
    Call::require(target->dtype == AG_INT64 && !call["to"].isNone());
    generator source = engine_generator(call["generator"]);
    call.give(engine->op_random_integers(call, &source, &target->layout, call["from"].toInt(),
                                         call["to"].toInt()));
}

void dropout(Call &call) {
    const view *input = call.tensor("input");
    Call::require(call["input"].toTensor().is_floating_point());
    double probability = call["train"].isNone() || call.flag("train") ? call["p"].toDouble() : 0;
    generator source = engine_generator({});
    const view *mask = engine->op_dropout_mask(call, &source, input, MAX_RANK, probability);
    call.give(engine->op_dropout(call, input, mask, dropout_scale(probability)));
    call.give(mask);
}

void dropout_backward(Call &call) {
    call.give(engine->op_dropout(call, call.tensor("grad_output"), call.tensor("mask"),
                                 call["scale"].toDouble()));
}

} // namespace

void install_random(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"uniform_", uniform},
        {"normal_", normal},
        {"bernoulli_.float", bernoulli},
        {"random_.from", random_integers},
        {"native_dropout", dropout},
        {"native_dropout_backward", dropout_backward},
    });
    // clang-format on
}

} // namespace anygpu
