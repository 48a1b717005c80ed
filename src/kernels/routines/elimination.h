/* The LU factorization, in place, of a panel of SIZE columns at most. A task is a panel, and a row
 * belongs to one member. The other outputs are LAPACK's pivots and `info`, for a panel that starts
 * at row FIRST. */

SCRATCH {
    number pivot_row[MOST(16)], displaced_row[MOST(16)];
    real sizes[TEAM];
    u32 rows[TEAM];
}
END_SCRATCH

/* Of equal candidates, the first is the pivot. */
#define CONSIDER(size, row)                                                                        \
    if ((size) > largest || ((size) == largest && (row) < pivot))                                  \
    largest = (size), pivot = (row)

KERNEL {
    TAKE_TASK;
    TAKE_SCRATCH;
    index batch = TASK, rows = EXTENT(OUTPUT(0), 1), columns = EXTENT(OUTPUT(0), 2), pivot = 0;
    real largest = real(-1);
    FOR_OWN (row, 0, rows) {
        real size = rough_size(LOAD(OUTPUT(0), row, 0));
        CONSIDER(size, row);
    }

    for (index step = 0; step < min(rows, columns); step++) {
        HELD(sizes, MEMBER) = largest, HELD(rows, MEMBER) = u32(pivot);
        SYNC;
        if (MEMBER < ACROSS) {
            for (index other = MEMBER + ACROSS; other < TEAM; other += ACROSS)
                CONSIDER(HELD(sizes, other), index(HELD(rows, other)));
            HELD(sizes, MEMBER) = largest, HELD(rows, MEMBER) = u32(pivot);
        }
        SYNC;
        for (index other = 0; other < ACROSS; other++)
            CONSIDER(HELD(sizes, other), index(HELD(rows, other)));
        pivot = HAS(NO_PIVOTING) ? step : pivot;
        if (IS_OWN(pivot))
            FOR_EACH (column)
                HELD(pivot_row, column) = LOAD(OUTPUT(0), pivot, min(index(column), columns - 1));
        if (IS_OWN(step))
            FOR_EACH (column)
                HELD(displaced_row, column) =
                    LOAD(OUTPUT(0), step, min(index(column), columns - 1));
        SYNC;
        if (IS_OWN(pivot))
            FOR_EACH (column)
                if (column < columns)
                    STORE(OUTPUT(0), pivot, column, HELD(displaced_row, column));
        if (IS_OWN(step))
            FOR_EACH (column)
                if (column < columns)
                    STORE(OUTPUT(0), step, column, HELD(pivot_row, column));
        if (MEMBER == 0)
            store_integer(OUTPUT(1), AT(OUTPUT(1), step, 0), i32(FIRST + pivot + 1));
        bool is_singular = rough_size(HELD(pivot_row, step)) == real(0);
        if (is_singular) {
            NOTE_FAILURE(OUTPUT(2), step);
        }
        number divisor = is_singular ? from_real(1) : HELD(pivot_row, step);

        largest = real(-1), pivot = step + 1;
        FOR_OWN (row, step + 1, rows) {
            number multiple = LOAD(OUTPUT(0), row, step), values[MOST(16)];
            FOR_EACH (column)
                values[column] = LOAD(OUTPUT(0), row, min(max(index(column), step), columns - 1));
            multiple = over(multiple, divisor);
            STORE(OUTPUT(0), row, step, multiple);
            FOR_EACH (column)
                if (column > step && column < columns) {
                    number value = less_product(values[column], multiple, HELD(pivot_row, column));
                    STORE(OUTPUT(0), row, column, value);
                    if (column == step + 1) {
                        CONSIDER(rough_size(value), row);
                    }
                }
        }
    }
}
