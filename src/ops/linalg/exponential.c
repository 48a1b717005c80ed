/* Each matrix is halved until Taylor's series suits it, and the sum is then squared as often. */
#include "ops/linalg/exponential.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "stream/storage.h"

#include <math.h>

enum { POWERS = 4, TERMS = 20 };

/* Paterson and Stockmeyer's method: Horner's rule in the fourth power takes seven products. */
static const struct view *taylor_sum(struct frame *frame, const struct view *matrices) {
    int64_t side = height_of(matrices);
    const struct view *powers[POWERS + 1] = {matrix_identity(frame, matrices, side, side),
                                             matrices};
    for (int power = 2; power <= POWERS; power++)
        powers[power] = matrix_product(frame, powers[power - 1], matrices);
    struct frame_mark start = frame_mark(frame);
    const struct view *sum = REAL(0);
    for (int term = TERMS - 1; term >= 0; term--) {
        sum = OP(frame, add_scaled, sum, powers[term % POWERS], REAL(1 / tgamma(term + 1)));
        if (term % POWERS == 0 && term > 0)
            sum = matrix_product(frame, sum, powers[POWERS]);
        sum = frame_keep_only(frame, start, sum);
    }
    return sum;
}

const struct view *op_matrix_exp(struct frame *frame, const struct view *matrices) {
    if (!check_square(frame, matrices) || view_count(matrices) == 0)
        return matrix_copy(frame, matrices);
    const struct view *sums = op_reduce(frame, REDUCE_SUM, OP(frame, abs, matrices),
                                        1u << MATRIX_ROW | 1u << MATRIX_PART);
    const struct view *norms = op_reduce(frame, REDUCE_MAXIMUM, sums, 1u << MATRIX_COLUMN);
    /* The series has all its digits up to a norm of 1 in float64, and of 2 in float32. */
    const struct view *halvings =
        OP(frame, sub, OP(frame, binary_exponent, norms), INTEGER(matrices->dtype == AG_FLOAT32));
    const struct view *is_lost = OP(frame, not_finite, norms);
    halvings = OP(frame, where, is_lost, INTEGER(0), OP(frame, relu, halvings));
    int32_t most = 0;
    op_to_host(
        frame, &most,
        op_cast(frame, op_reduce(frame, REDUCE_MAXIMUM, halvings, EVERY_DIMENSION), AG_INT32));

    struct frame_mark start = frame_mark(frame);
    const struct view *scales =
        OP(frame, exp2, OP(frame, neg, op_cast(frame, halvings, matrices->dtype)));
    const struct view *result =
        taylor_sum(frame, OP(frame, mul, matrices, OP(frame, where, is_lost, REAL(NAN), scales)));
    for (int done = 0; done < most && !frame_failed(frame); done++)
        result = frame_keep_only(frame, start,
                                 OP(frame, where, OP(frame, gt, halvings, INTEGER(done)),
                                    matrix_product(frame, result, result), result));
    return result;
}
