/* Jacobi's method for a Hermitian matrix of side SIZE at most, which has been scaled to about 1.
 * The output is a unitary U, for which U A U* is diagonal, or nearer to that after FIRST sweeps. A
 * task is a matrix.
 *
 * The rows are paired as in a round-robin tournament, so that a round's rotations are independent.
 */

SCRATCH {
    number matrix[MOST(32)][MOST(32) + 1], vectors[MOST(32)][MOST(32) + 1];
    number sines[MOST(32) / 2];
    real versines[MOST(32) / 2], diagonal[MOST(32)];
    u32 firsts[MOST(32) / 2], seconds[MOST(32) / 2];
    u32 last_rotating_sweep;
}
END_SCRATCH

/* With the versine, 1 less the cosine, a small rotation adds little error of its own. */
#define ROTATE(first, second, sine)                                                                \
    {                                                                                              \
        number one = (first), other = (second);                                                    \
        real versine = HELD(versines, pair);                                                       \
        (first) = minus(one, plus_product(times_real(one, versine), sine, other));                 \
        (second) = minus(other, less_product(times_real(other, versine), conjugate(sine), one));   \
    }

KERNEL {
    TAKE_TASK;
    TAKE_SCRATCH;
    index batch = TASK, side = EXTENT(0, 1), pairs = (side + 1) / 2, rounds = 2 * pairs - 1;
    FOR_DOWN (row, 0, 2 * pairs)
        FOR_ACROSS (column, 0, 2 * pairs) {
            index lower = max(row, column);
            number value = lower < side ? LOAD(0, lower, min(row, column)) : from_real(0);
            HELD_AT(matrix, row, column) = row < column ? conjugate(value) : value;
            HELD_AT(vectors, row, column) = from_real(row == column ? 1 : 0);
            if (row == column)
                HELD(diagonal, row) = real_part(value);
        }
    if (MEMBER == 0)
        scratch.last_rotating_sweep = 0u;
    SYNC;

    for (u32 sweep = 1; sweep <= FIRST && scratch.last_rotating_sweep + 1u >= sweep; sweep++) {
        for (index turn = 0; turn < rounds; turn++) {
            SYNC;
            FOR_OWN (pair, 0, pairs) {
                index one = pair == 0 ? rounds : (turn + pair) % rounds;
                index other = (turn + rounds - pair) % rounds;
                real first = HELD(diagonal, one), second = HELD(diagonal, other);
                number element = HELD_AT(matrix, one, other), sine = from_real(0);
                real size = rough_size(element), versine = real(0);
                if (size > EPSILON * EPSILON * EPSILON &&
                    size + size > EPSILON * square_root(magnitude(first * second))) {
                    number direction = over_real(element, size);
                    real length = square_root(squared_size(direction));
                    size = size * length;
                    real slope = quotient(second - first, size + size);
                    real tangent =
                        quotient(real(slope < real(0) ? -1 : 1),
                                 magnitude(slope) + square_root(slope * slope + real(1)));
                    real secant = square_root(tangent * tangent + real(1));
                    sine = times_real(direction, quotient(tangent, secant * length));
                    versine = quotient(tangent * tangent, secant * (secant + real(1)));
                    HELD(diagonal, one) = first - tangent * size;
                    HELD(diagonal, other) = second + tangent * size;
                    scratch.last_rotating_sweep = sweep;
                }
                HELD(firsts, pair) = u32(one), HELD(seconds, pair) = u32(other);
                HELD(sines, pair) = sine, HELD(versines, pair) = versine;
                /* The diagonal is kept apart, so these zeros stay through both rotations. */
                number zero = from_real(0);
                HELD_AT(matrix, one, one) = zero, HELD_AT(matrix, one, other) = zero;
                HELD_AT(matrix, other, one) = zero, HELD_AT(matrix, other, other) = zero;
            }
            SYNC;
            FOR_DOWN (pair, 0, pairs)
                FOR_ACROSS (column, 0, 2 * pairs) {
                    u32 upper = HELD(firsts, pair), lower = HELD(seconds, pair);
                    number sine = HELD(sines, pair);
                    ROTATE(HELD_AT(matrix, upper, column), HELD_AT(matrix, lower, column), sine)
                    ROTATE(HELD_AT(vectors, upper, column), HELD_AT(vectors, lower, column), sine)
                }
            SYNC;
            FOR_DOWN (pair, 0, pairs)
                FOR_ACROSS (row, 0, 2 * pairs) {
                    u32 left = HELD(firsts, pair), right = HELD(seconds, pair);
                    number sine = conjugate(HELD(sines, pair));
                    ROTATE(HELD_AT(matrix, row, left), HELD_AT(matrix, row, right), sine)
                }
        }
    }
    SYNC;
    FOR_DOWN (row, 0, side)
        FOR_ACROSS (column, 0, side)
            STORE(OUTPUT(0), row, column, HELD_AT(vectors, row, column));
}
