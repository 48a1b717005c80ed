#include "ops/nn/recurrent.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/views.h"
#include "ops/math/matmul.h"
#include "stream/storage.h"

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, MOST_GATES };
enum { RESET_GATE, UPDATE_GATE }; /* a GRU's candidate is its third too */
enum { ALL_STEPS = -1 };

static int64_t width_of_state(const struct recurrence *layer) {
    return layer->first_state->layout.sizes[1];
}

static const struct view *at_step(struct frame *frame, const struct view *all, int64_t step) {
    return step == ALL_STEPS ? all : op_select(frame, all, 0, step);
}

static const struct view *gate_of(struct frame *frame, const struct recurrence *layer,
                                  const struct view *gates, int gate) {
    return op_narrow(frame, gates, -1, gate * width_of_state(layer), width_of_state(layer));
}

/* The gates' values, at one step or at all. */
static void open_gates(struct frame *frame, const struct recurrence *layer, int64_t step,
                       const struct view *gates[MOST_GATES]) {
    const struct view *inputs = at_step(frame, layer->inputs, step);
    const struct view *from_state = at_step(frame, layer->from_state, step);
    for (int gate = 0; gate < (layer->cells ? MOST_GATES : CANDIDATE + 1); gate++) {
        const struct view *own = gate_of(frame, layer, from_state, gate);
        if (gate == CANDIDATE && !layer->cells)
            own = OP(frame, mul, own, gates[RESET_GATE]);
        const struct view *sum = OP(frame, add, gate_of(frame, layer, inputs, gate), own);
        gates[gate] = gate == CANDIDATE ? OP(frame, tanh, sum) : OP(frame, sigmoid, sum);
    }
}

static void take_step(struct frame *frame, const struct recurrence *layer, int64_t step) {
    const struct view *state = at_step(frame, layer->states, step), *gates[MOST_GATES];
    const struct view *next = at_step(frame, layer->states, step + 1);
    const struct view *product =
        op_wide_matmul(frame, state, op_transpose(frame, layer->weight, 0, 1));
    op_copy_into(frame, at_step(frame, layer->from_state, step),
                 layer->bias ? OP(frame, add, product, layer->bias) : product);
    open_gates(frame, layer, step, gates);
    if (!layer->cells) {
        OP_INTO(frame, next, add_scaled, gates[CANDIDATE], OP(frame, sub, state, gates[CANDIDATE]),
                gates[UPDATE_GATE]);
        return;
    }
    const struct view *cell = at_step(frame, layer->cells, step + 1);
    OP_INTO(frame, cell, add_scaled, OP(frame, mul, gates[INPUT_GATE], gates[CANDIDATE]),
            gates[FORGET_GATE], at_step(frame, layer->cells, step));
    OP_INTO(frame, next, mul, gates[OUTPUT_GATE], OP(frame, tanh, cell));
}

static const struct view *starting_with(struct frame *frame, const struct view *first,
                                        ag_dtype dtype, int64_t steps) {
    const int64_t *sizes = first->layout.sizes;
    const struct view *all =
        op_empty(frame, view_stream(first), dtype, SIZES(steps + 1, sizes[0], sizes[1]));
    op_copy_into(frame, at_step(frame, all, 0), first);
    return all;
}

void op_recurrence(struct frame *frame, struct recurrence *layer) {
    ag_dtype dtype = layer->inputs->dtype, wide = wide_dtype(dtype);
    int64_t steps = layer->inputs->layout.sizes[0];
    layer->states = starting_with(frame, layer->first_state, dtype, steps);
    layer->cells = layer->first_cell ? starting_with(frame, layer->first_cell, wide, steps) : NULL;
    layer->from_state = op_empty(frame, view_stream(layer->inputs), wide, &layer->inputs->layout);
    for (int64_t step = 0; step < steps && !frame_failed(frame); step++) {
        struct frame own;
        frame_open(&own, frame->name);
        own.allows_tf32 = frame->allows_tf32;
        take_step(&own, layer, step);
        frame_close_within(frame, &own);
    }
}

/* ---- Gradients. All that does not depend on later steps is first worked out for every step. */

struct slopes {
    /* [steps, batch, gates]: what a gradient of the state, or else of the cell, is multiplied by to
     * become that of the state's share of each gate. */
    const struct view *of_gates;
    const struct view *kept;         /* of the earlier cell, or in a GRU of the earlier state */
    const struct view *of_cell;      /* an LSTM's state by its cell */
    const struct view *is_output;    /* [gates, 1]: an LSTM's one gate that is after its cell */
    const struct view *of_candidate; /* a GRU's state by the inputs' share of its candidate */
};

static struct slopes slopes_of(struct frame *frame, const struct recurrence *layer) {
    int64_t steps = layer->inputs->layout.sizes[0];
    const struct view *gates[MOST_GATES];
    open_gates(frame, layer, ALL_STEPS, gates);
    struct slopes slopes = {op_empty_like(frame, layer->from_state, layer->from_state->dtype)};
#define SLOPE(gate, function, factor)                                                              \
    OP_INTO(frame, gate_of(frame, layer, slopes.of_gates, gate), function, factor, gates[gate])
    if (layer->cells) {
        const struct view *squashed = OP(frame, tanh, op_narrow(frame, layer->cells, 0, 1, steps));
        SLOPE(INPUT_GATE, sigmoid_gradient, gates[CANDIDATE]);
        SLOPE(FORGET_GATE, sigmoid_gradient, op_narrow(frame, layer->cells, 0, 0, steps));
        SLOPE(CANDIDATE, tanh_gradient, gates[INPUT_GATE]);
        SLOPE(OUTPUT_GATE, sigmoid_gradient, squashed);
        slopes.kept = gates[FORGET_GATE];
        slopes.is_output =
            OP(frame, eq, op_arange(frame, view_stream(squashed), AG_INT32, SIZES(MOST_GATES, 1)),
               INTEGER(OUTPUT_GATE));
        slopes.of_cell = OP(frame, tanh_gradient, gates[OUTPUT_GATE], squashed);
        return slopes;
    }
    slopes.kept = gates[UPDATE_GATE];
    slopes.of_candidate =
        OP(frame, tanh_gradient, OP(frame, sub, REAL(1), slopes.kept), gates[CANDIDATE]);
    SLOPE(RESET_GATE, sigmoid_gradient,
          OP(frame, mul, slopes.of_candidate, gate_of(frame, layer, layer->from_state, CANDIDATE)));
    SLOPE(UPDATE_GATE, sigmoid_gradient,
          OP(frame, sub, op_narrow(frame, layer->states, 0, 0, steps), gates[CANDIDATE]));
    OP_INTO(frame, gate_of(frame, layer, slopes.of_gates, CANDIDATE), mul, slopes.of_candidate,
            gates[RESET_GATE]);
    return slopes;
}

/* The whole gradients of each state and cell, and of the state's share of the gates. */
struct totals {
    const struct view *states, *cells, *gates;
};

static const struct view *by_gates(struct frame *frame, const struct recurrence *layer,
                                   const struct view *gates) {
    return op_split_dimension(frame, gates, 1, width_of_state(layer));
}

/* Adds what a state passes back to its own cell. */
static void reach_cell(struct frame *frame, const struct slopes *slopes,
                       const struct totals *totals, int64_t step, const struct view *from_later) {
    const struct view *cell = at_step(frame, totals->cells, step);
    if (step == 0)
        op_copy_into(frame, cell, from_later);
    else
        OP_INTO(frame, cell, add_scaled, from_later, at_step(frame, totals->states, step),
                at_step(frame, slopes->of_cell, step - 1));
}

static void step_back(struct frame *frame, const struct recurrence *layer,
                      const struct slopes *slopes, const struct totals *totals, int64_t step) {
    const struct view *later = at_step(frame, totals->states, step + 1);
    const struct view *state = at_step(frame, totals->states, step);
    const struct view *gates = at_step(frame, totals->gates, step);
    const struct view *kept = at_step(frame, slopes->kept, step);
    const struct view *cell = layer->cells ? at_step(frame, totals->cells, step + 1) : NULL;
    const struct view *factors = op_unsqueeze(frame, later, 1);
    if (cell)
        factors = OP(frame, where, slopes->is_output, factors, op_unsqueeze(frame, cell, 1));
    OP_INTO(frame, by_gates(frame, layer, gates), mul, factors,
            by_gates(frame, layer, at_step(frame, slopes->of_gates, step)));
    const struct view *product = op_wide_matmul(frame, gates, layer->weight);
    OP_INTO(frame, state, add, state, cell ? product : OP(frame, add_scaled, product, later, kept));
    if (cell)
        reach_cell(frame, slopes, totals, step, OP(frame, mul, cell, kept));
}

void op_recurrence_gradients(struct frame *frame, const struct recurrence *layer,
                             const struct view *of_states, const struct view *of_last_cell,
                             const struct view *results[5]) {
    ag_dtype dtype = layer->inputs->dtype, wide = wide_dtype(dtype);
    int64_t steps = layer->inputs->layout.sizes[0];
    struct slopes slopes = slopes_of(frame, layer);
    struct totals totals = {op_empty_like(frame, layer->states, wide),
                            layer->cells ? op_empty_like(frame, layer->cells, wide) : NULL,
                            op_empty_like(frame, layer->from_state, dtype)};
    op_copy_into(frame, totals.states, of_states);
    if (layer->cells)
        reach_cell(frame, &slopes, &totals, steps, of_last_cell);
    for (int64_t step = steps - 1; step >= 0 && !frame_failed(frame); step--) {
        struct frame own;
        frame_open(&own, frame->name);
        own.allows_tf32 = frame->allows_tf32;
        step_back(&own, layer, &slopes, &totals, step);
        frame_close_within(frame, &own);
    }

    const struct view *shared[3];
    op_linear_gradients(frame, totals.gates, op_narrow(frame, layer->states, 0, 0, steps), NULL,
                        false, (bool[]){false, true, layer->bias != NULL}, shared);
    results[0] = totals.gates;
    if (!layer->cells) {
        results[0] = op_clone(frame, totals.gates, dtype);
        OP_INTO(frame, gate_of(frame, layer, results[0], CANDIDATE), mul, slopes.of_candidate,
                op_narrow(frame, totals.states, 0, 1, steps));
    }
    results[1] = shared[1], results[2] = shared[2];
    results[3] = op_clone(frame, at_step(frame, totals.states, 0), dtype);
    results[4] = layer->cells ? op_clone(frame, at_step(frame, totals.cells, 0), dtype) : NULL;
}
