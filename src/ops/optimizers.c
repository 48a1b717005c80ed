#include "ops/optimizers.h"

#include "ops/pointwise.h"

void op_sgd_update(struct frame *frame, const struct view *parameter, const struct view *gradient,
                   const struct view *velocity, double learning_rate, double momentum) {
    if (momentum != 0) {
        OP_INTO(frame, velocity, add, OP(frame, mul, velocity, REAL(momentum)), gradient);
        gradient = velocity;
    }
    OP_INTO(frame, parameter, sub, parameter, OP(frame, mul, gradient, REAL(learning_rate)));
}
