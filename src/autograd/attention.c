#include "ir/attention.h"
#include "autograd/call.h"
#include "ops/core/creation.h"

#include <math.h>

enum { BIAS = VALUE + 1, RESULT, STATISTICS, DROPOUT_KEY, ATTENTION_SAVES };

static void attention_gradients(struct frame *frame, const struct node *node,
                                const struct view *gradient,
                                const struct view *results[MAX_INPUTS]) {
    struct attention attention = node->attention;
    attention.query = node_saved(node, QUERY);
    attention.key = node_saved(node, KEY);
    attention.value = node_saved(node, VALUE);
    attention.bias = node_saved(node, BIAS);
    attention.result = node_saved(node, RESULT);
    attention.row_statistics = node_saved(node, STATISTICS);
    attention.dropout_key = node_saved(node, DROPOUT_KEY);
    bool wanted[] = {node_wants(node, QUERY), node_wants(node, KEY), node_wants(node, VALUE)};
    op_attention_gradients(frame, &attention, gradient, wanted, results);
}

static const struct view *bias_of(struct frame *frame, const ag_tensor *mask) {
    if (!mask)
        return NULL;
    if (mask->node && scope_records_gradients())
        return frame_reject(frame, "the mask cannot be differentiated; detach it");
    if (!mask->view.storage || dtypes[mask->view.dtype].category == CATEGORY_INTEGER)
        return frame_reject(frame, "the mask must be a tensor of bools or of floats");
    return mask->view.dtype == AG_BOOL ? OP(frame, where, &mask->view, REAL(0), REAL(-INFINITY))
                                       : &mask->view;
}

ag_tensor *ag_attention(ag_tensor *query, ag_tensor *key, ag_tensor *value,
                        const ag_attention_options *options) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "attention", INPUTS(query, key, value)))
        return NULL;
    ag_attention_options given = options ? *options : (ag_attention_options){0};
    struct attention attention = {
        .scale = given.scale, .dropout = given.dropout, .causal = given.causal};
    attention.query = call_narrow(&call, query);
    attention.key = call_narrow(&call, key);
    attention.value = call_narrow(&call, value);
    attention.bias = bias_of(frame, given.mask);
    if (!(given.dropout >= 0 && given.dropout <= 1))
        frame_reject(frame, "the dropout must be from 0 to 1, not %g", given.dropout);
    if (!check_attention_operands(frame, &attention))
        return call_end(&call, &failed_view);
    if (given.scale == 0)
        attention.scale = 1 / sqrt((double)query->view.layout.sizes[3]);
    struct generator generator = device_generator(view_stream(attention.query));
    attention.dropout_key = given.dropout > 0 ? op_random_key(frame, &generator) : NULL;
    op_attention(frame, &attention);

    struct node *node = call_record_with(
        &call, attention.result, (struct derivative){NULL, attention_gradients, ATTENTION_SAVES});
    if (node) {
        node->attention = attention;
        const struct view *saved[] = {attention.query,      attention.key,
                                      attention.value,      attention.bias,
                                      attention.result,     attention.row_statistics,
                                      attention.dropout_key};
        for (int place = 0; place < ATTENTION_SAVES; place++)
            node_save(node, place, saved[place]);
    }
    return call_end(&call, attention.result);
}
