/* The special rows of ir/functions.def, in C. They compute in float64 whatever their dtype, and the
 * C library stands in for templates/elementary.h. */
#ifndef ANYGPU_KERNELS_CPU_SPECIAL_H
#define ANYGPU_KERNELS_CPU_SPECIAL_H

#include "kernels/cpu/dialect.h"

typedef f64 real;
#define real(value) ((real)(value))
#define BY_PRECISION(for_f32, for_f64) (for_f64)

#undef FUNCTION
#define FUNCTION static

#define arc_cosine acos
#define arc_sine asin
#define arc_tangent atan2
#define area_cosine acosh
#define area_sine asinh
#define area_tangent atanh
#define binary_logarithm log2
#define decimal_logarithm log10
#define doubled ldexp
#define exponent_above(x) (ilogb(x) + 1)
#define hyperbolic_cosine cosh
#define hyperbolic_sine sinh
#define hypotenuse hypot
#define truncated_remainder fmod
#define with_magnitude copysign

/* clang-format off */
#include "kernels/templates/constants.h"
#include "kernels/templates/special.h"
#include "kernels/templates/sampling.h"
/* clang-format on */

#endif
