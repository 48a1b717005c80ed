/* Attention and its gradients, a block of rows to a task. kernels/templates/attention.kernel says
 * whose rows are "own", and what the first and second tensors are. */
#include "ir/attention.h"
#include "backends/cpu/blas.h"
#include "base/arithmetic.h"
#include "kernels/cpu/dialect.h"

enum { BLOCK_ROWS = 48 };

struct plan {
    const struct job *job;
    struct attention_operands operands;
    bool backward, owns_keys, causal;
    int own[2], other[2]; /* operands */
    int64_t blocks, sharing_heads, pitch;
};

/* One task's rows, and the others that they see, with one head of the queries. */
struct block {
    const struct plan *plan;
    int64_t image, own_head, head, other_head;
    int64_t first_row, rows, first_other, others;
    float *weights, *score_gradients, *sums[2];
};

static const struct layout *layout_of(const struct plan *plan, int operand) {
    return &plan->job->group->anchor_inputs[operand];
}

static int64_t offset_of(const struct block *block, int operand, int64_t head, int64_t row) {
    const int64_t *strides = layout_of(block->plan, operand)->strides;
    return block->image * strides[0] + head * strides[1] + row * strides[2];
}

static float *row_of(const struct block *block, int operand, int64_t head, int64_t row) {
    return (float *)block->plan->job->addresses[operand] + offset_of(block, operand, head, row);
}

static struct matrix rows_of(const struct block *block, int operand, int64_t head, int64_t first) {
    const int64_t *strides = layout_of(block->plan, operand)->strides;
    return (struct matrix){row_of(block, operand, head, first), strides[2], strides[3]};
}

static void multiply_rows(const struct block *block, int side, float *products) {
    const struct plan *plan = block->plan;
    struct matrix other = rows_of(block, plan->other[side], block->other_head, block->first_other);
    multiply(plan->job->cpu,
             &(struct product){block->rows, block->others,
                               layout_of(plan, plan->own[side])->sizes[3],
                               rows_of(block, plan->own[side], block->own_head, block->first_row),
                               (struct matrix){other.data, other.column_stride, other.row_stride},
                               products, plan->pitch, false});
}

static void accumulate(const struct block *block, int side, const float *factors) {
    const struct plan *plan = block->plan;
    multiply(
        plan->job->cpu,
        &(struct product){block->rows, layout_of(plan, plan->other[side])->sizes[3], block->others,
                          (struct matrix){factors, plan->pitch, 1},
                          rows_of(block, plan->other[side], block->other_head, block->first_other),
                          block->sums[side], MAX_HEAD_WIDTH, true});
}

/* A row's view of a tensor that has an element for each query, and perhaps for each key too. */
struct line {
    float *data;
    int64_t stride;
};

static struct line line_of(const struct block *block, int operand, int64_t row, bool by_key) {
    const int64_t *strides = layout_of(block->plan, operand)->strides;
    bool owns_keys = block->plan->owns_keys;
    int64_t own = block->first_row + row, key_stride = by_key ? strides[3] : 0;
    return (struct line){row_of(block, operand, block->head, owns_keys ? block->first_other : own) +
                             (owns_keys ? own : block->first_other) * key_stride,
                         owns_keys ? strides[2] : key_stride};
}

/* The others that an own row sees. */
struct seen {
    int64_t first, end;
};

static struct seen seen_by(const struct block *block, int64_t row) {
    const struct plan *plan = block->plan;
    int64_t others = layout_of(plan, plan->other[0])->sizes[2];
    if (plan->operands.spans >= 0) {
        const int32_t *span = (const int32_t *)plan->job->addresses[plan->operands.spans] +
                              offset_of(block, plan->operands.spans, 0, row);
        return (struct seen){span[0], span[layout_of(plan, plan->operands.spans)->strides[3]]};
    }
    return !plan->causal     ? (struct seen){0, others}
           : plan->owns_keys ? (struct seen){smaller(row, others), others}
                             : (struct seen){0, smaller(row + 1, others)};
}

static void make_scores(const struct block *block, int64_t row, float *scores) {
    const struct plan *plan = block->plan;
    float scale = plan->job->scalars[ATTENTION_SCALE].f32;
    for (int64_t i = 0; i < block->others; i++)
        scores[i] *= scale;
    if (plan->operands.bias >= 0) {
        struct line bias = line_of(block, plan->operands.bias, row, true);
        for (int64_t i = 0; i < block->others; i++)
            scores[i] += bias.data[i * bias.stride];
    }
    struct seen seen = seen_by(block, block->first_row + row);
    for (int64_t i = 0; i < smaller(seen.first - block->first_other, block->others); i++)
        scores[i] = -INFINITY;
    for (int64_t i = larger(seen.end - block->first_other, 0); i < block->others; i++)
        scores[i] = -INFINITY;
}

static void drop(const struct block *block, int64_t row, float *values) {
    const struct plan *plan = block->plan;
    if (plan->operands.seeds < 0)
        return;
    struct line seeds = line_of(block, plan->operands.seeds, row, false);
    float dropout = plan->job->scalars[ATTENTION_DROPOUT].f32;
    for (int64_t i = 0; i < block->others; i++)
        values[i] *= share_after_dropout(
            ((const u32 *)seeds.data)[i * seeds.stride],
            u32(plan->owns_keys ? block->first_row + row : block->first_other + i), dropout);
}

static void find_highest(const struct block *block, const float *scores, float *statistics) {
    statistics[0] = -INFINITY;
    for (int64_t i = 0; i < block->others; i++)
        statistics[0] = scores[i] > statistics[0] ? scores[i] : statistics[0];
    statistics[0] = statistics[0] == -INFINITY ? 0 : statistics[0];
}

/* Attention itself finds the statistics on the way. */
static void make_weights(const struct block *block, int64_t row, float *scores) {
    const struct plan *plan = block->plan;
    struct line statistics = line_of(block, plan->operands.statistics, row, false);
    if (!plan->backward)
        find_highest(block, scores, statistics.data);
    for (int64_t i = 0; i < block->others; i++)
        scores[i] -= statistics.data[i * statistics.stride];
    plan->job->cpu->loops->pointwise->apply[FUNCTION_exp][TYPE_F32](scores, scores, scores, scores,
                                                                    block->others);
    if (!plan->backward) {
        double total = 0;
        for (int64_t i = 0; i < block->others; i++)
            total += scores[i];
        statistics.data[1] = total == 0 ? 0 : (float)(1 / total);
    }
    for (int64_t i = 0; i < block->others; i++)
        scores[i] *= statistics.data[i * statistics.stride + 1];
}

static void make_score_gradients(const struct block *block, int64_t row, const float *weights,
                                 float *score_gradients) {
    struct line means = line_of(block, block->plan->operands.means, row, false);
    float scale = block->plan->job->scalars[ATTENTION_SCALE].f32;
    drop(block, row, score_gradients);
    for (int64_t i = 0; i < block->others; i++)
        score_gradients[i] =
            weights[i] * (score_gradients[i] - means.data[i * means.stride]) * scale;
}

static void add_head(const struct block *block) {
    const struct plan *plan = block->plan;
    multiply_rows(block, 0, block->weights);
    if (plan->backward)
        multiply_rows(block, 1, block->score_gradients);
    for (int64_t row = 0; row < block->rows; row++) {
        float *weights = block->weights + row * plan->pitch;
        make_scores(block, row, weights);
        make_weights(block, row, weights);
        if (plan->backward)
            make_score_gradients(block, row, weights, block->score_gradients + row * plan->pitch);
        if (plan->job->group->operation.features & ATTENTION_KEEPS_SCORES)
            memcpy(row_of(block, plan->operands.result + 2, block->head, block->first_row + row),
                   block->score_gradients + row * plan->pitch,
                   (size_t)block->others * sizeof(float));
        if (!plan->backward || plan->owns_keys)
            drop(block, row, weights);
    }
    if (plan->backward)
        accumulate(block, 0, block->score_gradients);
    if (!plan->backward || plan->owns_keys)
        accumulate(block, 1, block->weights);
}

static void store_sums(const struct block *block, float *sums, int operand) {
    const struct job *job = block->plan->job;
    const struct pointwise_loops *loops = job->cpu->loops->pointwise;
    const struct dtype_row *dtype =
        &dtypes[job->group->operands[operand].dtype == AG_FLOAT32 ? AG_FLOAT32
                                                                  : job->group->operation.dtype];
    const struct layout *layout = layout_of(block->plan, operand);
    loops->apply[dtype->rounding][TYPE_F32](sums, sums, sums, sums, block->rows * MAX_HEAD_WIDTH);
    loops->apply[dtype->encoder][TYPE_F32](sums, sums, sums, sums, block->rows * MAX_HEAD_WIDTH);
    loops->store[dtype->stored_as](
        sums,
        job->addresses[operand] +
            offset_of(block, operand, block->own_head, block->first_row) * dtype->size,
        &(struct region){block->rows, layout->strides[2], layout->sizes[3], layout->strides[3],
                         MAX_HEAD_WIDTH});
}

static struct block block_for(const struct plan *plan, int64_t task, float *scratch) {
    const int64_t *own = layout_of(plan, plan->own[0])->sizes;
    int64_t matrix = task / plan->blocks;
    struct block block = {plan, matrix / own[1], matrix % own[1]};
    block.first_row = task % plan->blocks * BLOCK_ROWS;
    block.rows = smaller(BLOCK_ROWS, own[2] - block.first_row);
    block.first_other = seen_by(&block, block.first_row).first;
    block.others = seen_by(&block, block.first_row + block.rows - 1).end - block.first_other;
    block.sums[0] = scratch;
    block.sums[1] = block.sums[0] + BLOCK_ROWS * MAX_HEAD_WIDTH;
    block.weights = block.sums[1] + BLOCK_ROWS * MAX_HEAD_WIDTH;
    block.score_gradients = block.weights + BLOCK_ROWS * plan->pitch;
    return block;
}

static void attention_task(void *context, int64_t task, int thread) {
    const struct plan *plan = context;
    struct block block = block_for(plan, task, job_scratch(plan->job, thread));
    for (int side = 0; side < 2; side++)
        memset(block.sums[side], 0, (size_t)block.rows * MAX_HEAD_WIDTH * sizeof(float));

    int64_t heads = plan->owns_keys ? plan->sharing_heads : 1;
    for (int64_t turn = 0; turn < heads && block.others > 0; turn++) {
        block.head = block.own_head * heads + turn;
        block.other_head = plan->owns_keys ? block.head : block.head / plan->sharing_heads;
        add_head(&block);
    }
    for (int64_t row = 0; row < block.rows && block.others <= 0 && !plan->backward; row++)
        memset(row_of(&block, plan->operands.statistics, block.own_head, block.first_row + row), 0,
               2 * sizeof(float));
    store_sums(&block, block.sums[!plan->backward], plan->operands.result);
    if (plan->owns_keys)
        store_sums(&block, block.sums[1], plan->operands.result + 1);
}

ag_status run_attention(const struct job *job) {
    const struct operation *operation = &job->group->operation;
    struct plan plan = {job, attention_operands(operation->primitive, operation->features),
                        operation->primitive != PRIMITIVE_ATTENTION,
                        operation->primitive == PRIMITIVE_ATTENTION_KEY_GRADIENTS,
                        operation->features & ATTENTION_CAUSAL};
    memcpy(plan.owns_keys ? plan.other : plan.own, (int[]){QUERY, plan.operands.gradient},
           sizeof plan.own);
    memcpy(plan.owns_keys ? plan.own : plan.other, (int[]){KEY, VALUE}, sizeof plan.own);
    const int64_t *own = layout_of(&plan, plan.own[0])->sizes;
    plan.blocks = divide_up(own[2], BLOCK_ROWS);
    plan.sharing_heads = layout_of(&plan, QUERY)->sizes[1] / layout_of(&plan, KEY)->sizes[1];
    plan.pitch = round_up(layout_of(&plan, plan.other[0])->sizes[2], PITCH_MULTIPLE);

    int64_t widest = larger(own[3], layout_of(&plan, VALUE)->sizes[3]);
    return job_run_products(job, &(struct product){smaller(own[2], BLOCK_ROWS), plan.pitch, widest},
                            own[0] * own[1] * plan.blocks,
                            2 * BLOCK_ROWS * (MAX_HEAD_WIDTH + plan.pitch) * (int64_t)sizeof(float),
                            attention_task, &plan);
}
