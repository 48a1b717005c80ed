#include "pytorch/dispatch/kernel.h"

namespace anygpu {
namespace {

// The arguments that every reduction names alike.
struct Reduction {
    explicit Reduction(Call &given, bool casts = true) : call(given), input(call.tensor("self")) {
        const c10::IValue &dimension = call["dim?"];
        c10::DimVector listed = dimension.isInt()    ? c10::DimVector{dimension.toInt()}
                                : dimension.isNone() ? c10::DimVector()
                                                     : dimension.toDimVector();
        dimensions = engine->dimensions_from_dims(
            call, {static_cast<int>(listed.size()), listed.data()}, input->layout.rank);
        if (casts && !call["dtype?"].isNone())
            input = engine->op_cast(call, input, Call::dtype(call["dtype"].toScalarType()));
    }

    const view *by(reducer reducer) const {
        return engine->op_reduce(call, reducer, input, dimensions);
    }

    void give(const view *result) const {
        call.give(call.flag("keepdim?") ? result
                                        : engine->op_drop_dimensions(call, result, dimensions));
    }

    Call &call;
    const view *input;
    dimension_set dimensions;
};

// A sum of 16-bit floats is made in float32 anyway. A cast before it might have to be stored.
bool sums_in_float32(Call &call) {
    c10::ScalarType own = call["self"].toTensor().scalar_type();
    return (own == c10::kHalf || own == c10::kBFloat16) && !call["dtype?"].isNone() &&
           call["dtype"].toScalarType() == c10::kFloat;
}

Handler reduce(reducer reducer) {
    return [=](Call &call) {
        bool is_wide = reducer == REDUCE_SUM && sums_in_float32(call);
        Reduction reduction(call, !is_wide);
        if (is_wide)
            return reduction.give(
                engine->op_reduce_wide(call, reducer, reduction.input, reduction.dimensions));
        ag_dtype dtype = reduction.input->dtype;
        bool logical = reducer == REDUCE_ANY || reducer == REDUCE_ALL;
        Call::require(dtype != AG_BOOL || (reducer != REDUCE_ARGMAX && reducer != REDUCE_ARGMIN));
        const view *result = reduction.by(reducer);
        if (!call["dtype?"].isNone() || (logical && dtype == AG_UINT8))
            result = engine->op_cast(call, result, dtype);
        reduction.give(result);
    };
}

Handler both(reducer first, reducer second) {
    return [=](Call &call) {
        Reduction reduction(call);
        reduction.give(reduction.by(first));
        reduction.give(reduction.by(second));
    };
}

enum Spread { VARIANCE, DEVIATION };

Handler variance(Spread kind, bool with_mean) {
    return [=](Call &call) {
        Reduction reduction(call);
        double correction = call.real("correction", 1);
        const view *mean = nullptr,
                   *result = engine->op_variance(call, reduction.input, reduction.dimensions,
                                                 correction, &mean);
        if (kind == DEVIATION)
            result = engine->op_pointwise(call, FUNCTION_sqrt, &result);
        reduction.give(engine->op_cast(call, result, reduction.input->dtype));
        if (with_mean)
            reduction.give(engine->op_cast(call, mean, reduction.input->dtype));
    };
}

Handler scan(function function) {
    return [=](Call &call) {
        const at::Tensor &self = call["self"].toTensor();
        bool keeps_dtype = self.is_floating_point() || call.target();
        c10::ScalarType type = call["dtype?"].toOptional<c10::ScalarType>().value_or(
            call["out?"].isTensor() ? call["out"].toTensor().scalar_type()
            : keeps_dtype           ? self.scalar_type()
                                    : c10::kLong);
        Call::require(type != c10::kBool &&
                      (function != FUNCTION_logaddexp || self.is_floating_point()));
        const view *terms = engine->op_cast(call, call.tensor("self"), Call::dtype(type));
        call.give(engine->op_scan(call, function, terms, call.integer("dim")));
    };
}

Handler running_extreme(function function) {
    return [=](Call &call) {
        const view *input = call.tensor("self");
        int dimension = call.integer("dim");
        const view *extremes = engine->op_scan(call, function, input, dimension);
        const view *positions = engine->op_scan_positions(call, input, extremes, dimension);
        engine->op_copy_into(call, call.tensor("values"), extremes);
        engine->op_copy_into(call, call.tensor("indices"), positions);
    };
}

void nansum(Call &call) {
    Reduction reduction(call);
    const view *input = call.tensor("self");
    const view *sums = engine->op_nansum(
        call, holds_floats(reduction.input) ? reduction.input : input, reduction.dimensions);
    reduction.give(call["dtype"].isNone() ? sums
                                          : engine->op_cast(call, sums, reduction.input->dtype));
}

void count_nonzero(Call &call) {
    Reduction reduction(call);
    reduction.input = engine->op_cast(call, reduction.input, AG_BOOL);
    reduction.give(reduction.by(REDUCE_SUM));
}

void trace(Call &call) { call.give(engine->op_trace(call, call.tensor("self"))); }

void norm(Call &call) {
    Reduction reduction(call);
    double order = call.real("ord?", call.real("p?", 2));
    c10::ScalarType own = call["self"].toTensor().scalar_type(),
                    asked = torch_dtype(reduction.input->dtype);
    Call::require(c10::isFloatingType(own) && c10::promoteTypes(own, asked) == asked &&
                  (order >= 0 || view_count(reduction.input) > 0));
    reduction.give(engine->op_norm(call, reduction.input, order, reduction.dimensions));
}

Handler softmax(bool logarithm) {
    return [=](Call &call) {
        const view *input = call.tensor("self");
        if (call.flag("half_to_float"))
            input = engine->op_widen(call, input);
        call.give(engine->op_contiguous(
            call, engine->op_softmax(call, input, call.integer("dim"), logarithm)));
    };
}

Handler softmax_backward(bool logarithm) {
    return [=](Call &call) {
        const view *gradient =
            engine->op_softmax_gradient(call, call.tensor("grad_output"), call.tensor("output"),
                                        call.integer("dim"), logarithm);
        call.give(engine->op_contiguous(
            call,
            engine->op_cast(call, gradient, Call::dtype(call["input_dtype"].toScalarType()))));
    };
}

} // namespace

void install_reductions(torch::Library &library) {
    // clang-format off
    install_rows(library, {
        {"sum sum.dim_IntList sum.IntList_out", reduce(REDUCE_SUM)},
        {"prod prod.dim_int prod.int_out", reduce(REDUCE_PRODUCT)},
        {"mean mean.dim mean.out", reduce(REDUCE_MEAN)},
        {"var.correction var.correction_out", variance(VARIANCE, false)},
        {"var_mean.correction", variance(VARIANCE, true)},
        {"std.correction std.correction_out", variance(DEVIATION, false)},
        {"std_mean.correction", variance(DEVIATION, true)},
        {"nansum nansum.out", nansum},
        {"count_nonzero.dim_IntList", count_nonzero},
        {"trace", trace},
        {"cumsum cumsum_ cumsum.out", scan(FUNCTION_add)},
        {"cumprod.out", scan(FUNCTION_mul)},
        {"_logcumsumexp _logcumsumexp.out", scan(FUNCTION_logaddexp)},
        {"_cummax_helper", running_extreme(FUNCTION_maximum)},
        {"_cummin_helper", running_extreme(FUNCTION_minimum)},
        {"aminmax.out", both(REDUCE_MINIMUM, REDUCE_MAXIMUM)},
        {"max max.unary_out amax amax.out", reduce(REDUCE_MAXIMUM)},
        {"min min.unary_out amin amin.out", reduce(REDUCE_MINIMUM)},
        {"argmax argmax.out", reduce(REDUCE_ARGMAX)},
        {"argmin argmin.out", reduce(REDUCE_ARGMIN)},
        {"max.dim max.dim_max", both(REDUCE_MAXIMUM, REDUCE_ARGMAX)},
        {"min.dim min.dim_min", both(REDUCE_MINIMUM, REDUCE_ARGMIN)},
        {"any any.all_out any.dim any.out", reduce(REDUCE_ANY)},
        {"all all.all_out all.dim all.out", reduce(REDUCE_ALL)},
        {"linalg_vector_norm linalg_vector_norm.out norm.out norm.dtype_out", norm},
        {"_softmax _softmax.out", softmax(false)},
        {"_log_softmax _log_softmax.out", softmax(true)},
        {"_softmax_backward_data _softmax_backward_data.out", softmax_backward(false)},
        {"_log_softmax_backward_data _log_softmax_backward_data.out", softmax_backward(true)},
    });
    // clang-format on
}

} // namespace anygpu
