/* Routines are the primitives whose threads work together on an algorithm of their own, such as a
 * sort or a factorization. Nothing fuses with them.
 *
 * A routine's work is `run` independent tasks. Its operands have four dimensions, and any strides.
 * An output that it also reads is among its inputs too. A matrix is [batch, rows, columns, parts],
 * with one part if it is real and two if it is complex. kernels/routines/ has each one's operands.
 */
#ifndef ANYGPU_IR_ROUTINE_H
#define ANYGPU_IR_ROUTINE_H

#include "ir/primitive.h"

/* Places in an operation's `settings`. The first two are compiled into a kernel. */
enum {
    ROUTINE_TEAM,  /* the threads that share a task: one, or else a whole workgroup */
    ROUTINE_SIZE,  /* of what a task keeps in registers or in shared memory */
    ROUTINE_FIRST, /* two numbers whose meaning is the routine's own */
    ROUTINE_SECOND,
    ROUTINE_ROUNDS, /* at least as many as one thread's loops make together */
};

enum { SMALL_TEAM = 64, LARGE_TEAM = 256 };

/* An operation's `features`. */
#define ROUTINE_FEATURES(X)                                                                        \
    X(COMPLEX, 1)                                                                                  \
    X(BACKWARDS, 2)     /* an upper triangle, an inverse transform, or from the last */            \
    X(UNIT_DIAGONAL, 4) /* of a triangle */                                                        \
    X(NO_PIVOTING, 4)                                                                              \
    X(SPARES_PANEL, 4) /* swaps pass over the pivots' own columns */                               \
    X(TOTALS_ONLY, 4)  /* a scan stores just the last total of each block */                       \
    X(REAL_SIGNAL, 4)                                                                              \
    X(CARRIES, 8) /* a scan's blocks go on from earlier ones */

enum {
#define FEATURE(name, bit) ROUTINE_##name = (bit),
    ROUTINE_FEATURES(FEATURE)
#undef FEATURE
};

enum { SORT_BLOCK = 2048, RADIX_BITS = 8, RADIX = 1 << RADIX_BITS };

#endif
