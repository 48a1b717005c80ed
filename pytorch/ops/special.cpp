// The math library and the special functions.
#include "pytorch/ops/pointwise.h"

#include "pytorch/dispatch/fallback.h"

#include <ATen/ops/scalar_tensor.h>

namespace anygpu {
namespace {

Handler chebyshev(function kind, bool shifted) {
    return [=](Call &call) {
        give_pointwise(call, kind,
                       {call.operand(call[0]), call.operand(call[1]), call.number(shifted)});
    };
}

// The angle of -0 is 0 in some releases of PyTorch, and pi in others.
void angle(Call &call) {
    static const bool sees_sign_of_zero =
        holds_on_cpu([] { return at::scalar_tensor(-0.0).angle().item<double>() > 0; });
    const view *input = call.tensor("self");
    if (sees_sign_of_zero && holds_floats(input))
        give_pointwise(call, FUNCTION_atan2, {call.number(0.0), input});
    else
        give_pointwise(call, FUNCTION_angle, {input});
}

void polygamma(Call &call) {
    Call::require(call["n"].toInt() >= 0);
    map(FUNCTION_polygamma, 2)(call);
}

} // namespace

void install_special(torch::Library &library) {
    // clang-format off
#define OF(name, ...) {#name ".out", map(FUNCTION_##name, __VA_ARGS__)}
#define NAMED(name, arity) {"special_" #name ".out", map(FUNCTION_##name, arity)}
#define CHEBYSHEV(kind) \
    {"special_chebyshev_polynomial_" #kind ".out", chebyshev(FUNCTION_chebyshev_##kind, false)}, \
    {"special_shifted_chebyshev_polynomial_" #kind ".out", chebyshev(FUNCTION_chebyshev_##kind, true)}
    install_rows(library, {
        OF(tan, 1), OF(asin, 1), OF(acos, 1), OF(atan, 1), OF(atan2, 2), OF(sinc, 1),
        OF(sinh, 1), OF(cosh, 1), OF(asinh, 1), OF(acosh, 1), OF(atanh, 1),
        OF(exp2, 1), OF(log2, 1), OF(log10, 1), OF(logaddexp, 2, FLOATS), OF(logaddexp2, 2, FLOATS),
        OF(hypot, 2, FLOATS), OF(erfc, 1), OF(erfinv, 1), OF(i0, 1),
        OF(lgamma, 1), OF(digamma, 1), OF(igamma, 2, FLOATS), OF(igammac, 2, FLOATS),
        {"angle angle.out", angle},
        {"xlogy.OutTensor", map(FUNCTION_xlogy, 2)},
        {"polygamma.out", polygamma},

        NAMED(entr, 1), NAMED(xlog1py, 2), NAMED(erfcx, 1), NAMED(ndtri, 1), NAMED(log_ndtr, 1),
        NAMED(zeta, 2), NAMED(airy_ai, 1), NAMED(spherical_bessel_j0, 1),
        NAMED(bessel_j0, 1), NAMED(bessel_j1, 1), NAMED(bessel_y0, 1), NAMED(bessel_y1, 1),
        NAMED(i0e, 1), NAMED(i1, 1), NAMED(i1e, 1),
        {"special_modified_bessel_i0.out", map(FUNCTION_i0, 1)},
        {"special_modified_bessel_i1.out", map(FUNCTION_i1, 1)},
        NAMED(modified_bessel_k0, 1), NAMED(scaled_modified_bessel_k0, 1),
        NAMED(modified_bessel_k1, 1), NAMED(scaled_modified_bessel_k1, 1),
        NAMED(hermite_polynomial_h, 2), NAMED(hermite_polynomial_he, 2),
        NAMED(laguerre_polynomial_l, 2), NAMED(legendre_polynomial_p, 2),
        CHEBYSHEV(t), CHEBYSHEV(u), CHEBYSHEV(v), CHEBYSHEV(w),
    }, Call::BY_OPERANDS);
    // clang-format on
}

} // namespace anygpu
