/* Special functions of `real`, as in elementary.h. They use series, continued fractions and the
 * trapezoid rule rather than fitted tables, so that one text serves both precisions. */

FUNCTION real tangent(real x) { return quotient(sinusoid(x, 0, false), sinusoid(x, 1, false)); }

/* sin(pi x), which is exact at its zeros */
FUNCTION real sine_of_half_turns(real x) {
    real rest = x - 2.0 * round_to_even(0.5 * x);
    rest = magnitude(rest) > 0.5 ? with_magnitude(real(1.0), rest) - rest : rest;
    return sinusoid(PI * rest, 0, true);
}

FUNCTION real cosine_of_half_turns(real x) {
    return sine_of_half_turns(0.5 - magnitude(x - 2.0 * round_to_even(0.5 * x)));
}

FUNCTION real cardinal_sine(real x) {
    return x == 0.0 ? real(1.0) : quotient(sine_of_half_turns(x), PI * x);
}

FUNCTION real floored_remainder(real x, real y) {
    real rest = truncated_remainder(x, y);
    return rest != 0.0 && (y < 0.0) != (rest < 0.0) ? rest + y : rest;
}

/* Python's rule, which agrees with the remainder where x / y rounds to a whole number. */
FUNCTION real floored_quotient(real x, real y) {
    if (y == 0.0)
        return quotient(x, y);
    real rest = truncated_remainder(x, y), whole = round_to_even(quotient(x - rest, y));
    whole = rest != 0.0 && (y < 0.0) != (rest < 0.0) ? whole - 1.0 : whole;
    return whole == 0.0 ? with_magnitude(whole, quotient(x, y)) : whole;
}

FUNCTION i32 binary_exponent(real x) {
    return x != 0.0 && magnitude(x) < ENDLESS ? exponent_above(x) : 0;
}

/* The logarithm of b^x + b^y, to the base b = e^scale */
FUNCTION real logarithm_of_sum(real x, real y, real scale) {
    real gap = x == y ? real(0.0) : magnitude(x - y);
    return (x > y ? x : y) + logarithm_of_one_plus(exponential(-gap * scale)) / scale;
}

/* ---- The error function's kin */

/* e^(sign x^2). The square of x's first digits is exact. */
FUNCTION real bell(real x, real sign) {
    real size = bounded(magnitude(x), real(0.0), real(30.0));
    real high = round_down(size * 64.0) * 0.015625;
    return exponential(sign * high * high) * exponential(sign * (size - high) * (size + high));
}

/* e^(x^2) erfc x for x >= 0: the trapezoid rule on its integral, with the pole's share. */
FUNCTION real scaled_tail(real x) {
    if (x < 0.5)
        return bell(x, real(1.0)) * (1.0 - error_function(x));
    real sum = 0.0;
    for (i32 step = BY_PRECISION(9, 13); step > 0; step--) {
        real square = 0.25 * real(step * step);
        sum = sum + exponential(-square) / (square / x + x);
    }
    real pole =
        x < 2.0 * PI ? 2.0 * exponential(x * x) / exponential_less_one(4.0 * PI * x) : real(0.0);
    return (sum + 0.5 / x) * (1.0 / PI) - pole;
}

FUNCTION real error_complement(real x) {
    if (magnitude(x) < 0.5)
        return 1.0 - error_function(x);
    real tail = scaled_tail(magnitude(x)) * bell(x, real(-1.0));
    return x < 0.0 ? 2.0 - tail : tail;
}

FUNCTION real scaled_error_complement(real x) {
    real tail = scaled_tail(magnitude(x));
    return x < 0.0 ? 2.0 * bell(x, real(1.0)) - tail : tail;
}

FUNCTION real log_normal_distribution(real x) {
    real t = x * 0.707106781186547524401;
    return x < -1.0 ? logarithm(0.5 * scaled_tail(-t)) - t * t
                    : logarithm_of_one_plus(-0.5 * error_complement(t));
}

/* The y for which erf y = |share|, given 1 - |share| too, and with the sign of share. Newton's
 * method starts from a series or from Winitzki's formula. */
FUNCTION real inverse_error(real share, real complement) {
    real size = magnitude(share);
    if (!(complement > 0.0))
        return complement == 0.0 ? with_magnitude(ENDLESS, share) : UNDEFINED;
    real y = 0.5 * ROOT_OF_PI * size * (1.0 + (PI / 12.0) * size * size);
    if (size < 0.5) {
        for (i32 step = BY_PRECISION(2, 4); step > 0; step--)
            y = y - (error_function(y) - size) * (0.5 * ROOT_OF_PI) * exponential(y * y);
        return with_magnitude(y, share);
    }
    real wanted = logarithm(complement), depth = wanted + logarithm_of_one_plus(size);
    real middle = 4.33 + 0.5 * depth;
    y = square_root(square_root(middle * middle - 6.8 * depth) - middle);
    for (i32 step = BY_PRECISION(2, 4); step > 0; step--) {
        real tail = scaled_tail(y);
        y = y + (logarithm(tail) - y * y - wanted) * (0.5 * ROOT_OF_PI) * tail;
    }
    return with_magnitude(y, share);
}

FUNCTION real normal_quantile(real share) {
    return 1.41421356237309504880 *
           inverse_error(2.0 * share - 1.0, 2.0 * (share < 0.5 ? share : 1.0 - share));
}

/* ---- The gamma function's kin. Their asymptotic series are exact from about 10. */

/* B(2k) / (2k), of the Bernoulli numbers */
FUNCTION real bernoulli_share(real k) {
    if (k <= 4)
        return real(k == 1   ? 1.0 / 12.0
                    : k == 2 ? -1.0 / 120.0
                    : k == 3 ? 1.0 / 252.0
                             : -1.0 / 240.0);
    return real(k == 5   ? 1.0 / 132.0
                : k == 6 ? -691.0 / 32760.0
                : k == 7 ? 1.0 / 12.0
                         : -3617.0 / 8160.0);
}

/* What Stirling's formula for ln gamma leaves out */
FUNCTION real stirling_error(real x) {
    real inverse = 1.0 / x, sum = 0.0;
    UNROLL
    for (i32 k = BY_PRECISION(3, 8); k > 0; k--)
        sum = sum * inverse * inverse + bernoulli_share(real(k)) / real(2 * k - 1);
    return sum * inverse;
}

/* Below 10 every term is a difference from one of the zeros, 1 and 2, so those stay sharp. */
FUNCTION real log_gamma_of_positive(real x) {
    if (x >= 10.0)
        return (x - 0.5) * (logarithm(x) - 1.0) + 0.418938533204672741780 + stirling_error(x);
    i32 zero = x < 1.5 ? 1 : 2;
    real excess = x < 0.5 ? x : x - real(zero), far = 10.0 + excess, growth = 0.0;
    for (i32 k = zero; k < 10; k++)
        growth = growth + (1.0 + growth) * excess / real(k);
    real result = 9.5 * logarithm_of_one_plus(0.1 * excess) + excess * (logarithm(far) - 1.0) +
                  (stirling_error(far) - stirling_error(far - excess)) -
                  logarithm_of_one_plus(growth);
    return x < 0.5 ? result - logarithm(x) : result;
}

FUNCTION real log_gamma(real x) {
    if (x <= 0.0 && x == round_down(x))
        return ENDLESS;
    real result = log_gamma_of_positive(x < 0.0 ? 1.0 - x : x);
    return x < 0.0 ? -logarithm(magnitude(sine_of_half_turns(x)) * (1.0 / PI)) - result : result;
}

FUNCTION real digamma(real x) {
    if (x <= 0.0 && x == round_down(x))
        return x == 0.0 ? with_magnitude(ENDLESS, -x) : UNDEFINED;
    real result = x < 0.0 ? -PI * cosine_of_half_turns(x) / sine_of_half_turns(x) : real(0.0);
    real far = x < 0.0 ? 1.0 - x : x, sum = 0.0;
    while (far < 10.0) {
        result = result - 1.0 / far;
        far = far + 1.0;
    }
    real inverse = 1.0 / far;
    UNROLL
    for (i32 k = BY_PRECISION(3, 8); k > 0; k--)
        sum = (sum + bernoulli_share(real(k))) * inverse * inverse;
    return result + (logarithm(far) - 0.5 * inverse - sum);
}

/* The sum of (q + k)^-s for q > 0, by Euler and Maclaurin's formula */
FUNCTION real zeta_from(real s, real q) {
    real far = q + 16.0, last = power(far, -s), sum = 0.0, factor = s / far;
    for (i32 k = 1; k <= 8 && last > 0.0; k++) {
        sum = sum + bernoulli_share(real(k)) * factor;
        factor = factor * ((s + real(2 * k - 1)) / far) * ((s + real(2 * k)) / far) /
                 real(2 * k * (2 * k + 1));
    }
    sum = power(far, 1.0 - s) / (s - 1.0) + last * (0.5 + sum);
    for (i32 k = 15; k >= 0; k--)
        sum = sum + power(q + real(k), -s);
    return sum;
}

FUNCTION real zeta(real s, real q) {
    if (s <= 1.0)
        return s == 1.0 ? ENDLESS : UNDEFINED;
    if (!(q <= 0.0))
        return zeta_from(s, q);
    if (q == round_down(q))
        return ENDLESS;
    real above = q - round_down(q),
         below = zeta_from(s, -round_down(-q) - q) - zeta_from(s, 1.0 - q);
    return zeta_from(s, above) + power(real(-1.0), s) * below;
}

FUNCTION real polygamma(real order, real x) {
    if (order == 0.0)
        return digamma(x);
    real factor = -1.0;
    for (i32 k = 1; real(k) <= order && k < 200; k++)
        factor = -factor * real(k);
    return factor * zeta(order + 1.0, x);
}

/* r - 1 - ln r, for r = x / a */
FUNCTION real deviance(real a, real x) {
    real excess = quotient(x - a, a), ratio = excess / (excess + 2.0), sum = 0.0;
    if (magnitude(excess) > 0.5)
        return excess - logarithm(quotient(x, a));
    for (i32 term = BY_PRECISION(17, 37); term > 1; term -= 2)
        sum = (sum + 2.0 / real(term)) * (ratio * ratio);
    return ratio * (excess - sum);
}

/* x^a e^-x / gamma(a) */
FUNCTION real gamma_weight(real a, real x) {
    if (a < 10.0)
        return exponential(a * logarithm(x) - x - log_gamma_of_positive(a));
    return square_root(a * (0.5 / PI)) * exponential(-a * deviance(a, x) - stirling_error(a));
}

/* The share of the gamma distribution that lies beyond x, as seen from its middle. */
FUNCTION real gamma_tail(real a, real x) {
    if (a > 1.0e5) { /* the first term of Temme's expansion */
        real excess = quotient(x - a, a),
             eta = with_magnitude(square_root(2.0 * deviance(a, x)), excess);
        real bend = magnitude(excess) < BY_PRECISION(1.0e-2, 1.0e-4) ? eta / 12.0 - 1.0 / 3.0
                                                                     : 1.0 / excess - 1.0 / eta;
        real side = real(x < a + 1.0 ? -1.0 : 1.0), reach = eta * square_root(0.5 * a);
        return 0.5 * error_complement(side * reach) +
               side * bend * bell(reach, real(-1.0)) / square_root(2.0 * PI * a);
    }
    real term = 1.0 / (x < a + 1.0 ? a : x + 1.0 - a), sum = term, below = term;
    for (i32 k = 1; k < 4000 && magnitude(term) > ROUNDING_ERROR * sum; k++) {
        if (x < a + 1.0) {
            term = term * x / (a + real(k));
        } else { /* Legendre's continued fraction, as a series, by Steed's method */
            real numerator = real(k) * (a - real(k)) * below;
            below = 1.0 / (x + real(2 * k + 1) - a + numerator);
            term = -term * numerator * below;
        }
        sum = sum + term;
    }
    return sum * gamma_weight(a, x);
}

FUNCTION real incomplete_gamma(real a, real x, bool upper) {
    if (a < 0.0 || x < 0.0 || (a == 0.0 && !(x > 0.0)) || (a == ENDLESS && x == ENDLESS))
        return UNDEFINED;
    if (a == 0.0 || x == 0.0 || a == ENDLESS || x == ENDLESS)
        return real(i32(upper != (a == 0.0 || x == ENDLESS)));
    real tail = gamma_tail(a, x);
    return upper == (x < a + 1.0) ? 1.0 - tail : tail;
}

/* ---- Bessel's functions. Hankel's asymptotic series are exact from 20. */

FUNCTION real hankel_ratio(real order, real x, i32 k) {
    return (4.0 * order * order - real((2 * k - 1) * (2 * k - 1))) / real(8 * k) / x;
}

/* J(x) sqrt(pi x), with its phase advanced by `quarter_turns` */
FUNCTION real hankel_wave(real order, real x, i32 quarter_turns) {
    real even = 1.0, odd = 0.0, term = 1.0;
    for (i32 k = 1; k < BY_PRECISION(8, 26); k += 2) {
        term = term * hankel_ratio(order, x, k);
        odd = odd + term;
        term = -term * hankel_ratio(order, x, k + 1);
        even = even + term;
    }
    return (even + odd) * sinusoid(x, quarter_turns + 1, false) +
           (even - odd) * sinusoid(x, quarter_turns, false);
}

/* J, or else Y, of order 0 or 1 and x >= 0. Below 20 it runs down the ratios J(n) / J(n - 1), and
 * sums Neumann's series on the way. */
FUNCTION real bessel(i32 order, real x, bool second_kind) {
    if (!(x < 20.0))
        return hankel_wave(real(order), x, second_kind ? 3 - order : 4 - order) /
               (ROOT_OF_PI * square_root(x));
    if (second_kind && x <= 0.0)
        return x == 0.0 ? -ENDLESS : UNDEFINED;
    real ratio = 0.0, whole = 0.0, series = 0.0;
    for (i32 n = i32(x) + BY_PRECISION(20, 36); n > 0; n--) {
        real divisor = real(2 * n) - x * ratio, k = real(n >> 1);
        ratio = x / (divisor == 0.0 ? real(ROUNDING_ERROR) : divisor);
        real weight = n < 2 || (n & 1) != order ? real(0.0)
                      : order == 0              ? 2.0 / k
                                                : real(n) / (k * (k + 1.0));
        whole = ratio * (whole + real(2 - 2 * (n & 1)));
        series = ratio * (series + ((n & 2) == 0 ? weight : -weight));
    }
    real own = order == 0 ? real(1.0) : ratio;
    if (second_kind)
        own = (2.0 / PI) *
              ((logarithm(0.5 * x) + EULER - real(order)) * own - real(order) / x - series);
    return own / (1.0 + whole);
}

/* e^-|x| I(x), of order 0 or 1 */
FUNCTION real scaled_bessel_i(i32 order, real x) {
    real size = magnitude(x), term = 1.0, sum = 1.0;
    for (i32 k = 1; k < 40 && magnitude(term) > ROUNDING_ERROR * sum; k++) {
        term = term * (size < 20.0 ? 0.25 * x * x / real(k * (k + order))
                                   : -hankel_ratio(real(order), size, k));
        sum = sum + term;
    }
    if (size < 20.0)
        return sum * exponential(-size) * (order == 0 ? real(1.0) : 0.5 * x);
    sum = sum / square_root(2.0 * PI * size);
    return order == 0 ? sum : with_magnitude(sum, x);
}

/* e^x K(x): the trapezoid rule on the integral of e^(x - x cosh t) cosh(order t) */
FUNCTION real scaled_bessel_k(real order, real x) {
    if (!(x > 0.0 && x < ENDLESS))
        return x == 0.0 ? ENDLESS : x > 0.0 ? real(0.0) : UNDEFINED;
    real step = x < 6.25 ? real(0.2) : 0.5 / square_root(x), sum = 0.5, exponent = 0.0;
    for (i32 k = 1; k < 4000 && exponent < BY_PRECISION(22.0, 44.0); k++) {
        real t = step * real(k), root = hyperbolic_sine(0.5 * t);
        exponent = 2.0 * (x * root) * root;
        sum = sum + exponential(-exponent) * hyperbolic_cosine(order * t);
    }
    return sum * step;
}

/* Near 0, Taylor's series carries y'' = x y along in 16 steps. */
FUNCTION real airy(real x) {
    real size = magnitude(x), phase = (2.0 / 3.0) * size * square_root(size);
    if (x > 1.0)
        return square_root(x / 3.0) / PI * scaled_bessel_k(real(1.0 / 3.0), phase) *
               exponential(-phase);
    if (!(x > -10.0))
        return hankel_wave(real(1.0 / 3.0), phase, 0) / square_root(2.0 * PI * square_root(size));
    real h = 0.0625 * x, value = 0.355028053887817239260, rise = -0.258819403792806798405 * h;
    for (i32 step = 0; step < 16; step++) {
        real before = 0.0, term = value, next = rise;
        value = value + rise;
        for (i32 k = 2; k < BY_PRECISION(16, 26); k++) {
            real after = h * h * h * (real(step) * term + before) / real(k * (k - 1));
            before = term;
            term = next;
            next = after;
            value = value + after;
            rise = rise + real(k) * after;
        }
    }
    return value;
}

/* ---- Orthogonal polynomials, by their recurrences. */

/* As in PyTorch, it is truncated, and one that is negative or beyond int64 gives 0. */
FUNCTION bool is_degree(real degree) { return degree > -1.0 && degree < 9.2e18; }

/* Each of the four kinds has its own polynomial of degree 1, x + excess. */
FUNCTION real chebyshev(real x, real degree, real excess) {
    if (!is_degree(degree))
        return real(0.0);
    if (degree > 64.0 && magnitude(x) < 1.0) {
        real angle = round_down(degree) * arc_cosine(x);
        return sinusoid(angle, 1, false) +
               excess * sinusoid(angle, 0, false) / square_root((1.0 - x) * (1.0 + x));
    }
    real before = x - excess, value = 1.0;
    for (i32 k = 1; real(k) <= degree && k < 0x7fffffff && !is_nan(value); k++) {
        real next = k == 1 ? x + excess : 2.0 * x * value - before;
        before = value;
        value = next;
    }
    return value;
}

#define HERMITE 0
#define PROBABILISTS_HERMITE 1
#define LAGUERRE 2
#define LEGENDRE 3

FUNCTION real orthogonal_polynomial(real x, real degree, i32 family) {
    if (!is_degree(degree))
        return real(0.0);
    real before = 0.0, value = 1.0;
    for (i32 step = 0; step < 0x7fffffff && real(step + 1) <= degree && !is_nan(value); step++) {
        real k = real(step), next = x * value - k * before;
        if (family == HERMITE)
            next = 2.0 * next;
        else if (family != PROBABILISTS_HERMITE)
            next = ((family == LAGUERRE ? 2.0 * k + 1.0 - x : (2.0 * k + 1.0) * x) * value -
                    k * before) /
                   (k + 1.0);
        before = value;
        value = next;
    }
    return value;
}
