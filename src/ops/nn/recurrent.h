/* The steps of one LSTM or GRU layer. One product has been made of all its inputs beforehand, and
 * so each step is a product and a map, both ways. */
#ifndef ANYGPU_OPS_NN_RECURRENT_H
#define ANYGPU_OPS_NN_RECURRENT_H

#include "ops/core/frame.h"

/* The gates are in PyTorch's order. The operands have one dtype, and sizes that fit and are not 0.
 */
struct recurrence {
    const struct view *inputs;        /* the inputs' share of the gates: [steps, batch, gates] */
    const struct view *weight, *bias; /* for the state's share; the bias may be NULL */
    const struct view *first_state;   /* [batch, width], as is the next */
    const struct view *first_cell;    /* NULL for a GRU */

    /* The results, which the gradients read. The states and the cells begin with the first. */
    const struct view *states;     /* [steps + 1, batch, width] */
    const struct view *cells;      /* the same in the wide_dtype, or NULL */
    const struct view *from_state; /* the state's share of the gates, in the wide_dtype */
};

void op_recurrence(struct frame *, struct recurrence *);

/* From the gradients of all the states and of the last cell, gives those of the five operands in
 * their order. One that is NULL gets NULL. */
void op_recurrence_gradients(struct frame *, const struct recurrence *,
                             const struct view *of_states, const struct view *of_last_cell,
                             const struct view *results[5]);

#endif
