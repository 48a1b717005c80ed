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
        real versine = scratch.versines[pair];                                                     \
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
            scratch.matrix[row][column] = row < column ? conjugate(value) : value;
            scratch.vectors[row][column] = from_real(row == column ? 1 : 0);
            if (row == column)
                scratch.diagonal[row] = real_part(value);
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
                real first = scratch.diagonal[one], second = scratch.diagonal[other];
                number element = scratch.matrix[one][other], sine = from_real(0);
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
                    scratch.diagonal[one] = first - tangent * size;
                    scratch.diagonal[other] = second + tangent * size;
                    scratch.last_rotating_sweep = sweep;
                }
                scratch.firsts[pair] = u32(one), scratch.seconds[pair] = u32(other);
                scratch.sines[pair] = sine, scratch.versines[pair] = versine;
                /* The diagonal is kept apart, so these zeros stay through both rotations. */
                scratch.matrix[one][one] = from_real(0), scratch.matrix[one][other] = from_real(0);
                scratch.matrix[other][one] = from_real(0),
                scratch.matrix[other][other] = from_real(0);
            }
            SYNC;
            FOR_DOWN (pair, 0, pairs)
                FOR_ACROSS (column, 0, 2 * pairs) {
                    u32 upper = scratch.firsts[pair], lower = scratch.seconds[pair];
                    number sine = scratch.sines[pair];
                    ROTATE(scratch.matrix[upper][column], scratch.matrix[lower][column], sine)
                    ROTATE(scratch.vectors[upper][column], scratch.vectors[lower][column], sine)
                }
            SYNC;
            FOR_DOWN (pair, 0, pairs)
                FOR_ACROSS (row, 0, 2 * pairs) {
                    u32 left = scratch.firsts[pair], right = scratch.seconds[pair];
                    number sine = conjugate(scratch.sines[pair]);
                    ROTATE(scratch.matrix[row][left], scratch.matrix[row][right], sine)
                }
        }
    }
    SYNC;
    FOR_DOWN (row, 0, side)
        FOR_ACROSS (column, 0, side)
            STORE(OUTPUT(0), row, column, scratch.vectors[row][column]);
}
