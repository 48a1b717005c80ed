#include "pytorch/device/generator.h"
#include "pytorch/dispatch/kernel.h"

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

// The end of the integers from 0 that a dtype holds without gaps.
int64_t end_of_integers(ag_dtype dtype) {
    const dtype_row *row = engine->dtype_row_of(dtype);
    return row->digits == 63 ? INT64_MAX
                             : (int64_t{1} << row->digits) + (row->category == CATEGORY_FLOAT);
}

void random_integers(Call &call) {
    const view *target = call.target();
    int64_t end = end_of_integers(target->dtype);
    int64_t low = call["from?"].toOptional<int64_t>().value_or(0),
            high = call["to?"].toOptional<int64_t>().value_or(end);
    bool is_signed = target->dtype != AG_BOOL && target->dtype != AG_UINT8;
    Call::require(high <= end && (target->dtype == AG_INT64 ||
                                  low >= (is_signed ? holds_floats(target) - end : 0)));
    generator source = engine_generator(call["generator"]);
    call.give(engine->op_cast(call,
                              engine->op_random_integers(call, &source, &target->layout, low, high),
                              target->dtype));
}

// Fills the target, given the arguments that follow it.
template <typename... Settings>
Handler random_fill(const view *(*bridge::*op)(frame *, const generator *, const view *,
                                               Settings...),
                    bool takes_integers = false) {
    return [=](Call &call) {
        generator source = engine_generator(call["generator"]);
        const view *target = takes_integers ? call.target() : float_target(call);
        if constexpr (sizeof...(Settings) == 1)
            call.give((engine->*op)(call, &source, target, call[1].toDouble()));
        else
            call.give((engine->*op)(call, &source, target, call[1].toDouble(), call[2].toDouble()));
    };
}

Handler sample_each(decltype(op_gamma) *bridge::*op) {
    return [=](Call &call) {
        generator source = engine_generator(call["generator"]);
        call.give((engine->*op)(call, &source, call.tensor("self")));
    };
}

Handler sample_pairs(decltype(op_binomial) *bridge::*op) {
    return [=](Call &call) {
        generator source = engine_generator(call["generator"]);
        call.give((engine->*op)(call, &source, call.operand(call[0]), call.operand(call[1])));
    };
}

void bernoulli_into_out(Call &call) {
    generator source = engine_generator(call["generator"]);
    view *model = engine->frame_alias(call, call.tensor("self"));
    model->dtype = Call::dtype(call["out"].toTensor().scalar_type());
    call.give(engine->op_bernoulli_of(call, &source, model, call.tensor("self")));
}

void multinomial(Call &call) {
    generator source = engine_generator(call["generator"]);
    call.give(engine->op_multinomial(call, &source, call.tensor("self"),
                                     call["num_samples"].toInt(), call.flag("replacement")));
}

void randperm(Call &call) {
    generator source = engine_generator(call["generator"]);
    ag_dtype dtype = Call::dtype(call["out"].toTensor().scalar_type());
    Call::require(call["n"].toInt() <= end_of_integers(dtype));
    call.give(engine->op_cast(call, engine->op_randperm(call, &source, call["n"].toInt()), dtype));
}

void rrelu(Call &call) {
    generator source = engine_generator(call["generator"]);
    const view *input = call.tensor("self"),
               *slopes = call.number((call.real("lower") + call.real("upper")) / 2);
    Call::require(holds_floats(input) && call["noise"].toTensor().sizes() == sizes_of(input));
    if (call.flag("training")) {
        slopes =
            engine->op_rrelu_slopes(call, &source, input, call.real("lower"), call.real("upper"));
        engine->op_copy_into(call, call.tensor("noise"), slopes);
    }
    call.give(engine->op_pointwise(call, FUNCTION_leaky_relu, std::array{input, slopes}.data()));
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
        {"bernoulli_.Tensor", sample_pairs(&bridge::op_bernoulli_of)},
        {"bernoulli.out", bernoulli_into_out},
        {"random_ random_.from random_.to", random_integers},
        {"exponential_", random_fill(&bridge::op_exponential)},
        {"cauchy_", random_fill(&bridge::op_cauchy)},
        {"log_normal_", random_fill(&bridge::op_log_normal)},
        {"geometric_", random_fill(&bridge::op_geometric, true)},
        {"normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor", laid_out(Call::CONTIGUOUS, sample_pairs(&bridge::op_normal_of))},
        {"normal.Tensor_Tensor_out normal.Tensor_float_out normal.float_Tensor_out", laid_out(Call::CONTIGUOUS, sample_pairs(&bridge::op_normal_of))},
        {"binomial", sample_pairs(&bridge::op_binomial)},
        {"poisson", sample_each(&bridge::op_poisson)},
        {"_standard_gamma", sample_each(&bridge::op_gamma)},
        {"_sample_dirichlet", sample_each(&bridge::op_dirichlet)},
        {"multinomial multinomial.out", multinomial},
        {"randperm.generator_out", randperm},
        {"rrelu_with_noise rrelu_with_noise_ rrelu_with_noise.out", rrelu},
        {"native_dropout", laid_out(Call::BY_OPERANDS, dropout), "p"},
        {"native_dropout_backward", laid_out(Call::BY_OPERANDS, dropout_backward)},
    });
    // clang-format on
}

} // namespace anygpu
