/* Householder's QR factorization, in place and in LAPACK's form, of a panel of SIZE columns at
 * most. The second output gets each reflection's tau. A task is a panel, and a row belongs to one
 * member.
 *
 * One pass over the rows applies a reflection, and sums the products that the next one needs. The
 * columns have been scaled to about 1, so a sum that is NEGLIGIBLE changes nothing. */

SCRATCH {
    number top_row[MOST(16)];
    number sums[MOST(16)][TEAM + 1];
}
END_SCRATCH

#define NEGLIGIBLE (EPSILON * EPSILON * EPSILON * EPSILON)

/* Each column's total over the team goes after the members' own sums. */
#define ADD_UP_SUMS                                                                                \
    FOR_EACH (column)                                                                              \
        HELD_AT(sums, column, MEMBER) = sums[column];                                              \
    SYNC;                                                                                          \
    FOR_DOWN (column, step, columns) {                                                             \
        number sum = HELD_AT(sums, column, MEMBER % ACROSS);                                       \
        for (index other = MEMBER % ACROSS + ACROSS; other < TEAM; other += ACROSS)                \
            sum = plus(sum, HELD_AT(sums, column, other));                                         \
        HELD_AT(sums, column, MEMBER % ACROSS) = sum;                                              \
    }                                                                                              \
    SYNC;                                                                                          \
    FOR_OWN (column, step, columns) {                                                              \
        number sum = HELD_AT(sums, column, 0);                                                     \
        for (index other = 1; other < ACROSS; other++)                                             \
            sum = plus(sum, HELD_AT(sums, column, other));                                         \
        HELD_AT(sums, column, TEAM) = sum;                                                         \
    }                                                                                              \
    SYNC

KERNEL {
    TAKE_TASK;
    TAKE_SCRATCH;
    index batch = TASK, rows = EXTENT(OUTPUT(0), 1), columns = EXTENT(OUTPUT(0), 2);
    number scale = from_real(0), shares[MOST(16)];
    FOR_EACH (column)
        shares[column] = from_real(0);

    for (index step = 0;; step++) {
        number sums[MOST(16)];
        FOR_EACH (column)
            sums[column] = from_real(0);
        index earlier = max(step, index(1)) - 1;
        FOR_OWN (row, step, rows) {
            number values[MOST(16)], own = from_real(0);
            number reflector = step > 0 ? times(LOAD(OUTPUT(0), row, earlier), scale) : own;
            FOR_EACH (column)
                values[column] = LOAD(OUTPUT(0), row, min(max(index(column), step), columns - 1));
            if (step > 0)
                STORE(OUTPUT(0), row, earlier, reflector);
            FOR_EACH (column)
                if (column >= step && column < columns) {
                    number value = less_product(values[column], reflector, shares[column]);
                    own = column == step ? conjugate(value) : own;
                    if (row == step) {
                        HELD(top_row, column) = value;
                    } else {
                        sums[column] = plus_product(sums[column], own, value);
                        STORE(OUTPUT(0), row, column, value);
                    }
                }
        }
        if (step == min(rows, columns))
            return;

        ADD_UP_SUMS;

        number alpha = HELD(top_row, step), tau = from_real(0), diagonal = alpha;
        real tail = real_part(HELD_AT(sums, step, TEAM));
        scale = from_real(0);
        if (!(tail + imaginary_part(alpha) * imaginary_part(alpha) <= NEGLIGIBLE)) {
            real norm = square_root(squared_size(alpha) + tail);
            real beta = real_part(alpha) < real(0) ? norm : -norm;
            diagonal = from_real(beta);
            tau = over_real(minus(diagonal, alpha), beta);
            scale = over(from_real(1), minus(alpha, diagonal));
        }
        FOR_EACH (column)
            if (column > step && column < columns) {
                number top = HELD(top_row, column);
                shares[column] = times(conjugate(tau), plus_product(top, conjugate(scale),
                                                                    HELD_AT(sums, column, TEAM)));
                if (IS_OWN(step))
                    STORE(OUTPUT(0), step, column, minus(top, shares[column]));
            }
        if (IS_OWN(step)) {
            STORE(OUTPUT(0), step, step, diagonal);
            STORE(OUTPUT(1), step, 0, tau);
        }
        SYNC;
    }
}
