/* Cholesky's factorization, in place, of a lower triangle of side SIZE at most. A task is a matrix.
 * The second output is LAPACK's `info`, for a block that starts at row FIRST. */

SCRATCH { number block[MOST(32)][MOST(32) + 1]; }
END_SCRATCH

KERNEL {
    TAKE_TASK;
    TAKE_SCRATCH;
    index batch = TASK, side = EXTENT(OUTPUT(0), 1);
    FOR_DOWN (column, 0, side)
        FOR_ACROSS (row, column, side)
            HELD_AT(block, row, column) = LOAD(OUTPUT(0), row, column);

    for (index step = 0; step < side; step++) {
        SYNC;
        real square = real_part(HELD_AT(block, step, step)), root = square_root(square);
        if (!(square > real(0))) {
            NOTE_FAILURE(OUTPUT(1), step);
        }
        FOR_OWN (row, step + 1, side)
            HELD_AT(block, row, step) = over_real(HELD_AT(block, row, step), root);
        SYNC;
        if (MEMBER == 0)
            HELD_AT(block, step, step) = from_real(root);
        FOR_DOWN (row, step + 1, side)
            FOR_ACROSS (column, step + 1, row + 1)
                HELD_AT(block, row, column) =
                    less_product(HELD_AT(block, row, column), HELD_AT(block, row, step),
                                 conjugate(HELD_AT(block, column, step)));
    }
    SYNC;
    FOR_DOWN (column, 0, side)
        FOR_ACROSS (row, column, side)
            STORE(OUTPUT(0), row, column, HELD_AT(block, row, column));
}
