/* Solves, in place, with a triangle of side SIZE at most, which is the first input. A task is one
 * column, for one thread. Rows past the end repeat the last, so that no load has a condition. */

#define NTH(step) (HAS(BACKWARDS) ? last - min(index(step), last) : min(index(step), last))

KERNEL {
    TAKE_TASK;
    index batch = TASK / EXTENT(OUTPUT(0), 2), column = TASK % EXTENT(OUTPUT(0), 2);
    index last = EXTENT(0, 1) - 1;
    number solved[MOST(32)];
    FOR_EACH (step)
        solved[step] = LOAD(OUTPUT(0), NTH(step), column);
    FOR_EACH (step) {
        if (!HAS(UNIT_DIAGONAL))
            solved[step] = over(solved[step], LOAD(0, NTH(step), NTH(step)));
        UNROLL
        for (u32 later = 0; later < SIZE; later++)
            if (later > step)
                solved[later] =
                    less_product(solved[later], solved[step], LOAD(0, NTH(later), NTH(step)));
    }
    FOR_EACH (step)
        if (step <= last)
            STORE(OUTPUT(0), NTH(step), column, solved[step]);
}
