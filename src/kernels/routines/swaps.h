/* Exchanges rows in place, from row FIRST on, as LAPACK's pivots in the first input say. A task is
 * one column, for one thread. A pivot that is out of range is passed over. */

KERNEL {
    TAKE_TASK;
    index batch = TASK / EXTENT(OUTPUT(0), 2), column = TASK % EXTENT(OUTPUT(0), 2);
    index count = EXTENT(0, 1);
    if (HAS(SPARES_PANEL) && column >= FIRST && column < FIRST + count)
        return;
    for (index done = 0; done < count; done++) {
        index step = HAS(BACKWARDS) ? count - 1 - done : done, row = FIRST + step;
        index other = index(u32(load_integer(0, AT(0, step, 0))) - 1u);
        if (other == row || other >= EXTENT(OUTPUT(0), 1))
            continue;
        number first = LOAD(OUTPUT(0), row, column), second = LOAD(OUTPUT(0), other, column);
        STORE(OUTPUT(0), row, column, second);
        STORE(OUTPUT(0), other, column, first);
    }
}
