/* Stockham's fast Fourier transform, in scratch memory. The first two inputs are the parts of
 * [outer, inner, length] signals, and the output is their spectra. The third input has the powers
 * of the root of unity. A task is as many signals as fit SIZE points, with FIRST threads for each,
 * which is a power of two.
 *
 * Factors of 4 have a butterfly. For any other prime, each thread sums one result.
 *
 * A REAL_SIGNAL comes as its even and its odd elements. It gets the first half of its spectrum, and
 * one more term, from their transform. The root is then that of the whole signal. */

SCRATCH { number points[2 * MOST(2048)]; }
END_SCRATCH

#define ROOT(power) load_number(2, (power) * (HAS(REAL_SIGNAL) ? 2 : 1) * STRIDE(2, 2))
#define FOR_EACH_SIGNAL for (index signal = MEMBER / lanes; signal < count; signal += TEAM / lanes)
#define FOR_EACH_POINT(end) for (index point = MEMBER & (lanes - 1); point < (end); point += lanes)
#define SIGNAL_AT(operand)                                                                         \
    ((first + signal) / EXTENT(0, 1) * STRIDE(operand, 0) +                                        \
     (first + signal) % EXTENT(0, 1) * STRIDE(operand, 1))

/* The transform of four `terms`, stored `done` apart from `start`. */
#define BUTTERFLY                                                                                  \
    number evens = plus(terms[0], terms[2]), odds = plus(terms[1], terms[3]);                      \
    number change = minus(terms[0], terms[2]), turned = minus(terms[1], terms[3]);                 \
    turned = HAS(BACKWARDS) ? number_of(-turned.y, turned.x) : number_of(turned.y, -turned.x);     \
    scratch.points[start] = plus(evens, odds);                                                     \
    scratch.points[start + done] = plus(change, turned);                                           \
    scratch.points[start + 2 * done] = minus(evens, odds);                                         \
    scratch.points[start + 3 * done] = minus(change, turned)

KERNEL {
    TAKE_TASK;
    TAKE_SCRATCH;
    index length = EXTENT(0, 2), lanes = min(FIRST, index(TEAM));
    index first = TASK * (SIZE / length);
    index count = min(SIZE / length, EXTENT(0, 0) * EXTENT(0, 1) - first), present = 0;
    FOR_EACH_SIGNAL {
        index reals = SIGNAL_AT(0), imaginaries = SIGNAL_AT(1);
        FOR_EACH_POINT (length)
            scratch.points[signal * length + point] =
                number_of(load_real(0, reals + point * STRIDE(0, 2)),
                          load_real(1, imaginaries + point * STRIDE(1, 2)));
    }

    /* Transforms of length `done` are joined, `radix` at a time. */
    for (index done = 1, radix = 4; done < length; done *= radix, present = SIZE - present) {
        index left = length / done;
        radix = left % 4 == 0 ? 4 : 2;
        while (left % radix != 0)
            radix++;
        index apart = length / radix, step = left / radix;
        SYNC;
        FOR_EACH_SIGNAL {
            index source = present + signal * length, target = SIZE - present + signal * length;
            if (radix == 4)
                FOR_EACH_POINT (apart) {
                    index place = point & (done - 1), start = target + 4 * point - 3 * place;
                    number terms[4];
                    UNROLL
                    for (u32 term = 0; term < 4; term++) {
                        terms[term] = scratch.points[source + point + term * apart];
                        if (term > 0 && done > 1)
                            terms[term] = times(terms[term], ROOT(term * place * step));
                    }
                    BUTTERFLY;
                }
            if (radix != 4)
                FOR_EACH_POINT (length) {
                    index place = point % (done * radix), turn = place * step, power = turn;
                    index start = source + point / (done * radix) * done + place % done;
                    number sum = scratch.points[start];
                    for (index term = 1; term < radix; term++) {
                        sum = plus_product(sum, scratch.points[start + term * apart], ROOT(power));
                        power += power + turn < length ? turn : turn - length;
                    }
                    scratch.points[target + point] = sum;
                }
        }
    }

    SYNC;
    FOR_EACH_SIGNAL {
        index source = present + signal * length, target = SIGNAL_AT(OUTPUT(0));
        FOR_EACH_POINT (EXTENT(OUTPUT(0), 2)) {
            number value = scratch.points[source + (point < length ? point : 0)];
            if (HAS(REAL_SIGNAL)) {
                number mirrored =
                    conjugate(scratch.points[source + (point > 0 ? length - point : 0)]);
                value = times_real(value, real(0.5f)), mirrored = times_real(mirrored, real(0.5f));
                number odds = minus(value, mirrored);
                value = plus_product(plus(value, mirrored), number_of(odds.y, -odds.x),
                                     load_number(2, point * STRIDE(2, 2)));
            }
            store_number(OUTPUT(0), target + point * STRIDE(OUTPUT(0), 2), value);
        }
    }
}
