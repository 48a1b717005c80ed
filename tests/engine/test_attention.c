/* Attention and its gradients against their formulas, worked out in double. */
#include "support/arrays.h"
#include "support/tiles.h"

#include "autograd/tensor.h"
#include "ops/core/creation.h"
#include "ops/nn/packed_sequences.h"
#include "routes/routes.h"

enum mask { UNMASKED, CAUSAL, BIASED, PACKED };
enum { BEHIND = 70, AHEAD = 2 };

struct problem {
    int64_t batch, heads, shared_heads, queries, keys, width, value_width;
    enum mask mask;
    enum placement placement;
    double dropout;
};

enum { QUERY, KEY, VALUE, RESULT, PARTS };

/* Of each part: its values, and its gradient. */
struct solution {
    struct array values[PARTS], gradients[PARTS], bias, kept;
};

static const double scale = 0.3;

static double dot(const double *left, const double *right, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += left[i] * right[i];
    return sum;
}

static void add_multiple(double *sum, const double *row, double factor, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sum[i] += factor * row[i];
}

/* Of three packed sequences, and the end. The second has no keys, and the last rows are in none. */
static struct array starts_of(const struct problem *problem, bool of_keys) {
    int64_t total = of_keys ? problem->keys : problem->queries;
    const int64_t starts[] = {0, total / 5, of_keys ? total / 5 : total / 3, total - total / 20};
    struct array array = zeros(SHAPE(LENGTH(starts)));
    for (int i = 0; i < LENGTH(starts); i++)
        array.values[i] = (double)starts[i];
    return array;
}

/* The bias that does what packing and a window do. */
static void hide_other_sequences(const struct problem *problem, struct array bias) {
    const double *queries = starts_of(problem, false).values,
                 *keys = starts_of(problem, true).values;
    for (int64_t i = 0; i < bias.count; i++) {
        int64_t row = i / problem->keys;
        double query = (double)row, key = (double)(i % problem->keys);
        bias.values[i] = -INFINITY;
        for (int s = 0; s < 3; s++) {
            double lead = (key - keys[s + 1]) - (query - queries[s + 1]);
            if (query >= queries[s] && query < queries[s + 1] && key >= keys[s] &&
                key < keys[s + 1] && lead >= -BEHIND && lead <= AHEAD)
                bias.values[i] = 0;
        }
    }
}

static void solve_query(const struct problem *problem, const struct solution *solution,
                        int64_t image, int64_t head, int64_t query) {
    int64_t shared = head / (problem->heads / problem->shared_heads);
    int64_t keys = problem->mask == CAUSAL ? smaller(query + 1, problem->keys) : problem->keys;
#define OWN(arrays, part) element(solution->arrays[part], image, head, query, 0)
#define OTHER(arrays, part) element(solution->arrays[part], image, shared, key, 0)
    double *weights = scratch(keys, sizeof(double)), *slopes = scratch(keys, sizeof(double));
    const double *kept = element(solution->kept, image, head, query, 0);
    double total = 0, mean = 0;
    for (int64_t key = 0; key < keys; key++)
        total += weights[key] =
            exp(scale * dot(OWN(values, QUERY), OTHER(values, KEY), problem->width) +
                *element(solution->bias, image, 0, query, key));
    for (int64_t key = 0; key < keys && total > 0; key++) {
        weights[key] /= total;
        slopes[key] =
            kept[key] * dot(OWN(gradients, RESULT), OTHER(values, VALUE), problem->value_width);
        mean += weights[key] * slopes[key];
    }
    for (int64_t key = 0; key < keys; key++) {
        double weight = weights[key] * kept[key],
               slope = scale * weights[key] * (slopes[key] - mean);
        add_multiple(OWN(values, RESULT), OTHER(values, VALUE), weight, problem->value_width);
        add_multiple(OTHER(gradients, VALUE), OWN(gradients, RESULT), weight, problem->value_width);
        add_multiple(OWN(gradients, QUERY), OTHER(values, KEY), slope, problem->width);
        add_multiple(OTHER(gradients, KEY), OWN(values, QUERY), slope, problem->width);
    }
}

/* Eighths, which every dtype holds exactly. */
static struct array random_eighths(struct shape shape) {
    struct array array = random_integers(shape, -8, 8);
    for (int64_t i = 0; i < array.count; i++)
        array.values[i] /= 8;
    return array;
}

static struct array contents(struct frame *frame, const struct view *view) {
    const int64_t *sizes = view->layout.sizes;
    struct array array = zeros(SHAPE(sizes[0], sizes[1], sizes[2], sizes[3]));
    float *floats = scratch(array.count, sizeof(float));
    op_to_host(frame, floats, op_cast(frame, view, AG_FLOAT32));
    for (int64_t i = 0; i < array.count; i++)
        array.values[i] = floats[i];
    return array;
}

/* With equal scores and values that are the identity, the result is the dropout's mask. */
static struct array find_kept(const struct problem *problem, const struct view *key) {
    struct array kept =
        zeros(SHAPE(problem->batch, problem->heads, problem->queries, problem->keys));
    for (int64_t i = 0; i < kept.count; i++)
        kept.values[i] = 1;
    if (problem->dropout == 0)
        return kept;
    struct array identity = zeros(SHAPE(problem->batch, 1, problem->keys, problem->keys));
    for (int64_t i = 0; i < identity.count; i++)
        identity.values[i] = i % problem->keys == i / problem->keys % problem->keys;
    struct attention attention = {
        &upload(zeros(SHAPE(problem->batch, problem->heads, problem->queries, 1)))->view,
        &upload(zeros(SHAPE(problem->batch, 1, problem->keys, 1)))->view, &upload(identity)->view,
        .dropout = problem->dropout, .dropout_key = key};
    struct frame frame;
    frame_open(&frame, "attention");
    op_attention(&frame, &attention);
    kept = contents(&frame, attention.result);
    assert_ok(frame_close(&frame));
    double dropped = 0;
    for (int64_t i = 0; i < kept.count; i++) {
        dropped += kept.values[i] == 0;
        kept.values[i] = (kept.values[i] != 0) / (1 - problem->dropout);
    }
    double expected = problem->dropout * (double)kept.count;
    CHECK(fabs(dropped - expected) < 4 * sqrt(expected), "%g are dropped, not %g", dropped,
          expected);
    double both = 0; /* keys eight apart share most of a hash */
    for (int64_t i = 8; i < kept.count; i++)
        both += kept.values[i] == 0 && kept.values[i - 8] == 0;
    expected *= problem->dropout;
    CHECK(fabs(both - expected) < 5 * sqrt(expected), "%g pairs are dropped, not %g", both,
          expected);
    return kept;
}

static struct solution solve(const struct problem *problem, const struct view *key) {
    const struct shape shapes[PARTS] = {
        SHAPE(problem->batch, problem->heads, problem->queries, problem->width),
        SHAPE(problem->batch, problem->shared_heads, problem->keys, problem->width),
        SHAPE(problem->batch, problem->shared_heads, problem->keys, problem->value_width),
        SHAPE(problem->batch, problem->heads, problem->queries, problem->value_width)};
    struct solution solution = {.kept = find_kept(problem, key)};
    for (int part = 0; part < PARTS; part++) {
        solution.values[part] = part == RESULT ? zeros(shapes[part]) : random_eighths(shapes[part]);
        solution.gradients[part] =
            part == RESULT ? random_eighths(shapes[part]) : zeros(shapes[part]);
    }
    struct shape scores = SHAPE(problem->batch, 1, problem->queries, problem->keys);
    solution.bias = problem->mask == BIASED ? random_eighths(scores) : zeros(scores);
    for (int64_t i = 0; problem->mask == BIASED && i < solution.bias.count; i++)
        if (i < problem->keys || i % 5 == 0) /* the first query sees nothing */
            solution.bias.values[i] = -INFINITY;
    if (problem->mask == PACKED)
        hide_other_sequences(problem, solution.bias);
    for (int64_t i = 0; i < problem->batch * problem->heads * problem->queries; i++)
        solve_query(problem, &solution, i / problem->queries / problem->heads,
                    i / problem->queries % problem->heads, i % problem->queries);
    return solution;
}

static void check_problems(const struct problem *problems, int count, ag_dtype dtype,
                           double tolerance) {
    const struct view *key = &ag_full(device, AG_INT64, AG_SCALAR, 7)->view;
    for (const struct problem *problem = problems; problem < problems + count; problem++) {
        struct solution solution = solve(problem, key);
#define PLACED(array) (&place(array, dtype, problem->placement)->view)
        struct attention attention = {PLACED(solution.values[QUERY]),
                                      PLACED(solution.values[KEY]),
                                      PLACED(solution.values[VALUE]),
                                      problem->mask == BIASED ? PLACED(solution.bias) : NULL,
                                      scale,
                                      problem->dropout,
                                      problem->mask == CAUSAL,
                                      key};
        struct frame frame;
        frame_open(&frame, "attention");
        const struct view *results[PARTS];
        if (problem->mask == PACKED)
            op_limit_attention(&frame, &attention,
                               &(struct attention_window){
                                   &place(starts_of(problem, false), AG_INT32, CONTIGUOUS)->view,
                                   &place(starts_of(problem, true), AG_INT32, CONTIGUOUS)->view,
                                   NULL, UNLIMITED, BEHIND, AHEAD, true});
        op_attention(&frame, &attention);
        op_attention_gradients(&frame, &attention, PLACED(solution.gradients[RESULT]),
                               (bool[]){true, true, true}, results);
        results[RESULT] = attention.result;
        struct array actual[PARTS] = {0};
        for (int part = 0; part < PARTS && !frame_failed(&frame); part++)
            actual[part] = contents(&frame, results[part]);
        assert_ok(frame_close(&frame));
        for (int part = RESULT; part >= QUERY; part--) {
            name_case("problem %d, part %d", (int)(problem - problems), part);
            assert_close(upload(actual[part]),
                         part == RESULT ? solution.values[part] : solution.gradients[part],
                         tolerance);
        }
    }
}

static const struct problem common[] = {
    {2, 4, 2, 150, 150, 16, 16, CAUSAL, CONTIGUOUS, 0.25},
    {2, 2, 2, 37, 70, 21, 10, BIASED, TRANSPOSED},
};

TEST(float32) { check_problems(common, LENGTH(common), AG_FLOAT32, 2e-6); }

/* The weights and slopes may be rounded, and the results are. */
TEST(float16) { check_problems(common, LENGTH(common), AG_FLOAT16, 2e-3); }

static const struct problem unusual[] = {
    {1, 3, 1, 1, 300, 64, 64, UNMASKED},
    {1, 2, 2, 20, 290, 40, 40, CAUSAL, OFFSET},
    {1, 1, 1, 270, 33, 80, 72, CAUSAL},
    {1, 1, 1, 40, 50, 256, 256, UNMASKED},
};

TEST(wide_heads_and_uneven_lengths) {
    check_problems(unusual, LENGTH(unusual), AG_FLOAT16, 4e-3);
    check_problems(unusual + 2, 1, AG_BFLOAT16, 3e-2);
}

/* The batch goes in two parts, of which the second is smaller. */
TEST(kept_scores) {
    static const struct problem problem = {3, 4, 2, 37, 70, 24, 10, BIASED, TRANSPOSED, 0.25};
    changeable_profile()->attention_kept_scores_width = 24;
    changeable_profile()->attention_stored_scores = 2 * 4 * 37 * 70;
    check_problems(&problem, 1, AG_FLOAT32, 2e-6);
}

static const struct problem few[] = {
    {2, 4, 2, 3, 530, 21, 10, BIASED, TRANSPOSED},
    {2, 2, 2, 4, 250, 16, 16, UNMASKED, CONTIGUOUS, 0.25},
    {1, 2, 2, 4, 9, 256, 256, CAUSAL},
    {1, 1, 1, 1, 1, 4, 4, UNMASKED, OFFSET},
    {1, 2, 2, 1, 2100, 64, 64, BIASED},
};

TEST(few_queries) { check_problems(few, LENGTH(few), AG_FLOAT32, 4e-6); }

/* Heads that end inside a run, between a team's members, and with its last. */
TEST(few_queries_in_16_bits) {
    static const struct problem problems[] = {
        {1, 2, 2, 2, 70, 20, 12, BIASED},
        {1, 2, 1, 2, 150, 40, 72, UNMASKED},
        {1, 1, 1, 1, 70, 128, 128, UNMASKED},
    };
    check_problems(problems, LENGTH(problems), AG_FLOAT16, 2e-3);
    check_problems(problems + 1, 1, AG_BFLOAT16, 3e-2);
}

static const struct problem packed[] = {
    {1, 4, 2, 290, 230, 16, 16, PACKED, CONTIGUOUS, 0.25},
    {1, 2, 2, 4, 530, 21, 10, PACKED, TRANSPOSED},
};

TEST(packed_sequences) {
    check_problems(packed, LENGTH(packed), AG_FLOAT32, 4e-6);
    check_problems(packed, 1, AG_FLOAT16, 2e-3);
}

/* The heads that share keys go as rows of one, and the keys are split among workgroups. */
TEST(split_keys) {
    static const struct problem problems[] = {
        {1, 4, 1, 1, 1100, 32, 32, BIASED},
        {1, 6, 2, 7, 700, 16, 24, PACKED, CONTIGUOUS, 0.25},
    };
    changeable_profile()->attention_fewest_splits = 2;
    check_problems(problems, LENGTH(problems), AG_FLOAT16, 2e-3);
}

/* The join takes several rounds. With a causal mask, most splits see nothing. */
TEST(many_splits) {
    static const struct problem problems[] = {
        {2, 2, 2, 3, 1100, 21, 10, BIASED, TRANSPOSED},
        {1, 2, 1, 40, 600, 16, 16, CAUSAL},
        {1, 1, 1, 70, 1100, 32, 32, UNMASKED},
    };
    changeable_profile()->attention_split_workgroups = 256;
    changeable_profile()->attention_shortest_split = 32;
    check_problems(problems, LENGTH(problems), AG_FLOAT32, 4e-6);
    check_problems(problems + 2, 1, AG_FLOAT16, 2e-3);
}

TEST(heads_that_go_by_products) {
    static const struct problem problems[] = {
        {2, 4, 2, 21, 30, 300, 8, CAUSAL, CONTIGUOUS, 0.25},
        {1, 2, 2, 19, 40, 8, 512, BIASED, TRANSPOSED},
        {1, 2, 1, 30, 40, 264, 8, PACKED},
        {5, 3, 3, 9, 12, 260, 8, CAUSAL},
        {2, 5, 5, 20, 20, 8, 192, BIASED},
    };
    changeable_profile()->attention_stored_scores = 1000;
    check_problems(problems, LENGTH(problems), AG_FLOAT32, 1e-5);
}

static void check_float32_tile(void) { check_problems(common, 1, AG_FLOAT32, 2e-6); }
static void check_float16_tile(void) { check_problems(common, 1, AG_FLOAT16, 2e-3); }

TEST(tiles) {
    with_each_tile(attention_tiles, BY_BLOCKS, check_float32_tile);
    with_each_tile(attention_unit_tiles, BY_MATRIX_UNITS, check_float16_tile);
    with_each_tile(attention_query_unit_tiles, BY_MATRIX_UNITS, check_float16_tile);
    with_each_tile(attention_key_unit_tiles, BY_MATRIX_UNITS, check_float16_tile);
}

SUITE(CASE(float32), CASE(float16), CASE(kept_scores), CASE(few_queries),
      CASE(few_queries_in_16_bits), CASE(wide_heads_and_uneven_lengths), CASE(packed_sequences),
      CASE(split_keys), CASE(many_splits), CASE(heads_that_go_by_products), CASE(tiles))
