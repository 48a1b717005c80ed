/* Stockham's fast Fourier transform, in scratch memory. The first two inputs are the parts of
 * [outer, inner, length] signals, and the output is their spectra. The third input has the powers
 * of the root of unity. A task is as many signals as fit SIZE points, with FIRST threads for each,
 * which is a power of two.
 *
 * Factors of 8, 4 and 2 have butterflies in registers. For an odd prime, each thread sums one
 * result.
 *
 * A REAL_SIGNAL comes as its even and its odd elements. It gets the first half of its spectrum, and
 * one more term, from their transform. The root is then that of the whole signal. */

SCRATCH { number points[2 * MOST(2048)]; }
END_SCRATCH

/* Butterflies store 8 or 64 points apart, which this spreads over the banks. */
#define POINT(place) HELD(points, TEAM == 1 ? (place) : (place) ^ ((place) >> 3 & 15))
#define HELD_TERM(place) POINT(source + (place))
#define GIVEN_TERM(place)                                                                          \
    number_of(load_real(0, reals + (place)*STRIDE(0, 2)),                                          \
              load_real(1, imaginaries + (place)*STRIDE(1, 2)))
#define ROOT(power) load_number(2, (power) * (HAS(REAL_SIGNAL) ? 2 : 1) * STRIDE(2, 2))
#define STORE_TERM(place, z) store_number(OUTPUT(0), target + (place)*STRIDE(OUTPUT(0), 2), z)
#define FOR_EACH_SIGNAL for (index signal = MEMBER / lanes; signal < count; signal += TEAM / lanes)
#define FOR_EACH_POINT(end) for (index point = MEMBER & (lanes - 1); point < (end); point += lanes)
#define FOR_EACH_TERM(first, end)                                                                  \
    UNROLL                                                                                         \
    for (u32 term = (first); term < (end); term++)
#define SIGNAL_AT(operand)                                                                         \
    ((first + signal) / EXTENT(0, 1) * STRIDE(operand, 0) +                                        \
     (first + signal) % EXTENT(0, 1) * STRIDE(operand, 1))

/* The dialect's literals are float32, so these are sums. */
#define QUARTER_PI (real(0.7853981852531433f) - (real(2.1855694143368964e-8f) + real(8.5756e-16f)))
#define ROOT_OF_HALF (real(0.7071067690849304f) + (real(1.2101617485882343e-8f) - real(3.814e-16f)))

/* The rotation by at most an eighth of a turn, from Taylor's series. A butterfly's roots would lie
 * far apart in the table, and take longer to load than to compute. */
FUNCTION number small_rotation(real angle) {
    real square = angle * angle, sine = real(1), cosine = real(1);
    FOR_EACH_TERM(0, IS_DOUBLE != 0 ? 8 : 4) {
        real order = real((IS_DOUBLE != 0 ? 16 : 8) - 2 * term);
        sine = multiply_add(sine * square, real(-1) / (order * (order + real(1))), real(1));
        cosine = multiply_add(cosine * square, real(-1) / (order * (order - real(1))), real(1));
    }
    return number_of(cosine, sine * angle);
}

/* Rotates by 0 to 3 eighths of a turn, in the `direction` 1 or -1. */
FUNCTION number turned(number z, u32 eighths, real direction) {
    if (eighths >= 2)
        z = number_of(-direction * z.y, direction * z.x);
    if (eighths % 2 == 0)
        return z;
    return times_real(number_of(z.x - direction * z.y, z.y + direction * z.x), ROOT_OF_HALF);
}

#define TWIDDLE(RADIX)                                                                             \
    number roots[8];                                                                               \
    roots[1] = small_rotation(real(place) * angle);                                                \
    FOR_EACH_TERM(2, 8)                                                                            \
    roots[term] = times(roots[term / 2], roots[term - term / 2]);                                  \
    FOR_EACH_TERM(1, RADIX)                                                                        \
    terms[term] = times(terms[term], roots[term * 8 / (RADIX)])

#define PAIR_OFF(RADIX, reach)                                                                     \
    if ((reach) < (RADIX))                                                                         \
        FOR_EACH_TERM(0, (RADIX) / 2) {                                                            \
            u32 low = 2 * term - term % (reach);                                                   \
            number change = minus(terms[low], terms[low + (reach)]);                               \
            terms[low] = plus(terms[low], terms[low + (reach)]);                                   \
            terms[low + (reach)] = turned(change, term % (reach) * (4 / (reach)), direction);      \
        }

/* Joins transforms of length `done`, RADIX at a time. A butterfly leaves its results in the order
 * of their reversed bits. */
#define BUTTERFLIES(RADIX, TERM)                                                                   \
    FOR_EACH_POINT (length / (RADIX)) {                                                            \
        index place = point & (done - 1), start = target + (point - place) * (RADIX) + place;      \
        number terms[8];                                                                           \
        FOR_EACH_TERM(0, RADIX)                                                                    \
        terms[term] = TERM(point + term * (length / (RADIX)));                                     \
        if (done > 1) {                                                                            \
            TWIDDLE(RADIX);                                                                        \
        }                                                                                          \
        PAIR_OFF(RADIX, 4)                                                                         \
        PAIR_OFF(RADIX, 2)                                                                         \
        PAIR_OFF(RADIX, 1)                                                                         \
        FOR_EACH_TERM(0, RADIX)                                                                    \
        POINT(start + ((term & 1) * 4 + (term & 2) + term / 4) * (RADIX) / 8 * done) =             \
            terms[term];                                                                           \
    }

#define SUMS_OF_TERMS                                                                              \
    FOR_EACH_POINT (length) {                                                                      \
        index place = point % (done * radix), turn = place * (length / done / radix);              \
        index start = point / (done * radix) * done + place % done, power = turn;                  \
        number sum = HELD_TERM(start);                                                             \
        for (index term = 1; term < radix; term++) {                                               \
            sum = plus_product(sum, HELD_TERM(start + term * (length / radix)), ROOT(power));      \
            power += power + turn < length ? turn : turn - length;                                 \
        }                                                                                          \
        POINT(target + point) = sum;                                                               \
    }

FUNCTION index next_radix(index left) {
    index radix = left % 8 == 0 ? 8 : left % 4 == 0 ? 4 : left % 2 == 0 ? 2 : 3;
    while (radix % 2 == 1 && left % radix != 0)
        radix += 2;
    return radix;
}

KERNEL {
    TAKE_TASK;
    TAKE_SCRATCH;
    index length = EXTENT(0, 2), lanes = min(FIRST, index(TEAM));
    index first = TASK * (SIZE / length);
    index count = min(SIZE / length, EXTENT(0, 0) * EXTENT(0, 1) - first), present = 0, done = 1;
    real direction = real(HAS(BACKWARDS) ? 1 : -1), angle = direction * QUARTER_PI;
    FOR_EACH_SIGNAL {
        index reals = SIGNAL_AT(0), imaginaries = SIGNAL_AT(1), target = signal * length;
        if (length % 8 == 0) {
            BUTTERFLIES(8, GIVEN_TERM)
        } else {
            FOR_EACH_POINT (length)
                POINT(target + point) = GIVEN_TERM(point);
        }
    }
    if (length % 8 == 0)
        done = 8, angle *= real(0.125f);

    for (index left = length / done; left > 1; present = SIZE - present) {
        index radix = next_radix(left);
        SYNC;
        FOR_EACH_SIGNAL {
            index source = present + signal * length, target = SIZE - present + signal * length;
            if (radix == 8) {
                BUTTERFLIES(8, HELD_TERM)
            } else if (radix == 4) {
                BUTTERFLIES(4, HELD_TERM)
            } else if (radix == 2) {
                BUTTERFLIES(2, HELD_TERM)
            } else {
                SUMS_OF_TERMS
            }
        }
        done *= radix, left /= radix, angle *= real(0.125f); /* no butterfly follows a 4 or a 2 */
    }

    SYNC;
    FOR_EACH_SIGNAL {
        index source = present + signal * length, target = SIGNAL_AT(OUTPUT(0));
        FOR_EACH_POINT (HAS(REAL_SIGNAL) ? length / 2 + 1 : length) {
            number value = HELD_TERM(point);
            if (HAS(REAL_SIGNAL)) {
                number mirrored = conjugate(HELD_TERM(point > 0 ? length - point : 0));
                value = times_real(value, real(0.5f)), mirrored = times_real(mirrored, real(0.5f));
                number evens = plus(value, mirrored), odds = minus(value, mirrored);
                odds = times(number_of(odds.y, -odds.x), load_number(2, point * STRIDE(2, 2)));
                STORE_TERM(length - point, number_of(evens.x - odds.x, odds.y - evens.y));
                value = plus(evens, odds);
            }
            STORE_TERM(point, value);
        }
    }
}
