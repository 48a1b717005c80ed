/* Seeded random programs must give the same bits with fusion on and off. */
#include "base/system.h"
#include "routes/routes.h"
#include "support/arrays.h"

enum { VARIABLES = 8, STATEMENTS = 90, MOST_ELEMENTS = 1 << 17, ROUNDS = 3, MARGIN = 64 };

/* Every variable is a matrix. `structure` decides what runs, and is the same in every round;
 * `offsets` decides where windows lie. Each draw is a statement of its own, since C leaves the
 * order of arguments open. */
struct program {
    struct draws structure, offsets;
    double scalar;
    int newest;
    ag_tensor *variables[VARIABLES];
};

static int64_t choose(struct program *program, int64_t count) {
    return next_below(&program->structure, count);
}
#define CHOICE(program, table) (table)[choose(program, LENGTH(table))]

static ag_tensor *as_float(ag_tensor *x) { return ag_cast(x, AG_FLOAT32); }

/* Mostly the newest, which makes the chains that fuse. */
static ag_tensor *any_variable(struct program *program) {
    return program->variables[choose(program, 2) ? program->newest : choose(program, VARIABLES)];
}

static ag_tensor *narrowed(struct program *program, ag_tensor *x, int dimension, int64_t size) {
    int64_t own = ag_size(x, dimension), step = 2 * size <= own ? 1 + choose(program, 2) : 1;
    int64_t reach = own < size ? 1 : (size - 1) * step + 1;
    int64_t start = next_below(&program->offsets, own - reach + 1);
    return ag_slice(x, dimension, start, start + reach, step);
}

/* A view of some variable that broadcasts to the shape. */
static ag_tensor *operand_for(struct program *program, int64_t rows, int64_t columns) {
    ag_tensor *x = any_variable(program);
    x = choose(program, 4) ? x : ag_transpose(x, 0, 1);
    return narrowed(program, narrowed(program, x, 0, rows), 1, columns);
}

static ag_tensor *operand_like(struct program *program, ag_tensor *x) {
    return operand_for(program, ag_size(x, 0), ag_size(x, 1));
}

static ag_tensor *matrix_of(struct program *program, int64_t rows, int64_t columns) {
    return ag_expand(as_float(operand_for(program, rows, columns)), AG_DIMS(rows, columns));
}

/* ---- Expressions */

static ag_tensor *view(struct program *program, ag_tensor *x) {
    int dimension = (int)choose(program, 2);
    int64_t count = ag_element_count(x), size = ag_size(x, dimension);
    switch (choose(program, 4)) {
    case 0:
        return ag_transpose(x, 0, 1);
    case 1:
        return ag_reshape(x, AG_DIMS(-1, count % 4 == 0 && choose(program, 2) ? 4 : ag_size(x, 0)));
    case 2:
        return matrix_of(program, size, 4 * (1 + choose(program, 4)));
    default:
        return narrowed(program, x, dimension, size - choose(program, (size + 1) / 2));
    }
}

static ag_tensor *unary(struct program *program, ag_tensor *x) {
    static ag_tensor *(*const operators[])(ag_tensor *) = {ag_neg,  ag_tanh,  ag_sin,
                                                           ag_relu, ag_clone, ag_contiguous};
    return ag_add(CHOICE(program, operators)(as_float(x)), ag_number(program->scalar));
}

static ag_tensor *binary(struct program *program, ag_tensor *x) {
    static ag_tensor *(*const operators[])(ag_tensor *, ag_tensor *) = {ag_add, ag_add, ag_mul,
                                                                        ag_maximum, ag_lt};
    ag_tensor *other = operand_like(program, x);
    return CHOICE(program, operators)(x, other);
}

/* A temporary row, column or number, which may be computed again wherever it is read. */
static ag_tensor *with_broadcast_map(struct program *program, ag_tensor *x) {
    int64_t rows = choose(program, 2) ? ag_size(x, 0) : 1;
    int64_t columns = rows == 1 && choose(program, 2) ? ag_size(x, 1) : 1;
    return ag_mul(as_float(x), unary(program, operand_for(program, rows, columns)));
}

static ag_tensor *swapped_halves(struct program *program, ag_tensor *x) {
    int dimension = (int)choose(program, 2);
    int64_t size = ag_size(x, dimension), half = (size + 1) / 2;
    x = as_float(x);
    ag_tensor *second = ag_neg(ag_slice(x, dimension, size - half, size, 1));
    return ag_cat(AG_TENSORS(second, ag_slice(x, dimension, 0, half, 1)), dimension);
}

static ag_tensor *selection(struct program *program, ag_tensor *x) {
    ag_tensor *mask = ag_gt(operand_like(program, x), ag_number(program->scalar));
    return ag_where(mask, x, ag_randn(device, ag_shape(x)));
}

/* A float that an integer cannot hold has no defined conversion. */
static ag_tensor *in_range(ag_tensor *x) {
    return ag_clamp(ag_where(ag_eq(x, x), x, ag_number(0)), ag_number(-300), ag_number(300));
}

static ag_tensor *conversion(struct program *program, ag_tensor *x) {
    static const ag_dtype targets[] = {AG_BOOL, AG_UINT8, AG_INT32, AG_INT64};
    return ag_cast(in_range(ag_mul(x, ag_number(5))), CHOICE(program, targets));
}

static ag_tensor *reduction(struct program *program, ag_tensor *x) {
    static ag_tensor *(*const operators[])(ag_tensor *, ag_dims, bool) = {ag_sum, ag_mean, ag_amax,
                                                                          ag_argmin};
    int64_t dimension = choose(program, 3);
    ag_tensor *result =
        CHOICE(program, operators)(as_float(x), dimension < 2 ? AG_DIMS(dimension) : AG_ALL, true);
    return choose(program, 4) ? ag_sub(as_float(x), result) : result;
}

static ag_tensor *softmax(struct program *program, ag_tensor *x) {
    int dimension = (int)choose(program, 2);
    return (choose(program, 2) ? ag_softmax : ag_log_softmax)(as_float(x), dimension);
}

static ag_tensor *class_loss(struct program *program, ag_tensor *x) {
    ag_tensor *labels =
        ag_argmax(matrix_of(program, ag_size(x, 0), ag_size(x, 1)), AG_DIMS(1), false);
    return ag_add(x, ag_unsqueeze(ag_nll_loss(as_float(x), labels, AG_NO_REDUCTION), 1));
}

static ag_tensor *product(struct program *program, ag_tensor *x) {
    ag_tensor *right = matrix_of(program, ag_size(x, 1), 1 + choose(program, 16));
    ag_tensor *result = ag_matmul(as_float(x), right);
    return choose(program, 2) ? result : ag_tanh(ag_add(result, operand_like(program, result)));
}

static ag_tensor *convolution(struct program *program, ag_tensor *x) {
    ag_tensor *weight = ag_reshape(matrix_of(program, 2, 4), AG_DIMS(2, 1, 2, 2));
    ag_tensor *bias = ag_select(matrix_of(program, 1, 2), 0, 0);
    ag_tensor *image = ag_unsqueeze(ag_unsqueeze(as_float(x), 0), 0);
    image = ag_tanh(ag_conv2d(image, weight, bias, &(ag_conv2d_options){.padding = {1, 1}}));
    image = choose(program, 2) ? image : ag_max_pool2d(image, AG_DIMS(2), NULL);
    return ag_reshape(image, AG_DIMS(-1, ag_size(image, 3)));
}

/* ---- Statements */

static void assign(struct program *program) {
    static ag_tensor *(*const expressions[])(struct program *, ag_tensor *) = {view,
                                                                               view,
                                                                               view,
                                                                               view,
                                                                               view,
                                                                               unary,
                                                                               unary,
                                                                               unary,
                                                                               unary,
                                                                               binary,
                                                                               binary,
                                                                               binary,
                                                                               binary,
                                                                               binary,
                                                                               selection,
                                                                               conversion,
                                                                               reduction,
                                                                               reduction,
                                                                               reduction,
                                                                               softmax,
                                                                               class_loss,
                                                                               product,
                                                                               convolution,
                                                                               with_broadcast_map,
                                                                               with_broadcast_map,
                                                                               swapped_halves};
    ag_tensor *x = any_variable(program);
    x = CHOICE(program, expressions)(program, x);
    CHECK(x, "%s", ag_error_message());
    x = ag_slice(x, 0, 0, divide_up(MOST_ELEMENTS, ag_size(x, 1)), 1);
    program->newest = (int)choose(program, VARIABLES);
    ag_release(program->variables[program->newest]);
    program->variables[program->newest] = ag_keep(x);
}

static void write_in_place(struct program *program) {
    static ag_status (*const operators[])(ag_tensor *, ag_tensor *) = {ag_copy_, ag_add_, ag_sub_,
                                                                       ag_mul_};
    ag_tensor *target = any_variable(program);
    target = choose(program, 2) ? target : view(program, target);
    for (int d = 0; d < 2; d++)
        if (ag_stride(target, d) == 0)
            target = ag_slice(target, d, 0, 1, 1);
    ag_tensor *source =
        choose(program, 4) ? operand_like(program, target) : operand_for(program, 1, 1);
    source = choose(program, 2) ? source : unary(program, source);
    if (ag_dtype_of(target) != AG_FLOAT32)
        ag_copy_(target, in_range(source));
    else if (choose(program, 12) == 0)
        ag_fill_(target, program->scalar);
    else
        CHOICE(program, operators)(target, as_float(source));
}

/* One program in sixteen is large enough to be shared among threads, and to split its sums. */
static struct shape input_shape(struct program *program, uint64_t seed) {
    static const int64_t sides[] = {1, 3, 4, 8, 8, 12, 13, 16, 40};
    static const struct shape large[] = {{2, {3, 20000}}, {2, {9001, 4}}, {2, {132, 260}}};
    int64_t rows = CHOICE(program, sides), columns = CHOICE(program, sides);
    return seed % 16 == 1 ? CHOICE(program, large) : SHAPE(rows, columns);
}

/* The second starts from the same inputs, and meets whatever the first has left behind. */
static void replay_twice(ag_recording *recording, uint64_t seed, ag_tensor *const inputs[VARIABLES],
                         const struct array given[VARIABLES]) {
    assert_ok(ag_replay(recording));
    for (int i = 0; i < VARIABLES; i++)
        ag_copy_(inputs[i], upload(given[i]));
    ag_seed(seed);
    assert_ok(ag_replay(recording));
    ag_recording_free(recording);
}

/* The second round moves whole inputs and changes scalars, which must reuse the first's plans.
 * The third moves each window, which changes what overlaps. */
static void run_round(uint64_t seed, int round, bool replays, struct array results[VARIABLES]) {
    struct program program = {{seed}, {seed + (round == 2 ? 1000003 : 77)}, 0.25 * (round + 1)};
    struct shape shape = input_shape(&program, seed);
    int64_t count = shape.sizes[0] * shape.sizes[1];
    restart_draws();
    ag_seed(seed);
    ag_tensor *inputs[VARIABLES];
    struct array given[VARIABLES];
    ag_scope_begin();
    for (int i = 0; i < VARIABLES; i++) {
        ag_tensor *stored = inputs[i] =
            ag_keep(upload(given[i] = random_reals(SHAPE(count + MARGIN), -2, 2)));
        int64_t start = (int64_t)round * 8 * (i % 4);
        program.variables[i] =
            ag_keep(ag_view(ag_slice(stored, 0, start, start + count, 1), DIMS_OF(shape)));
    }
    assert_ok(ag_scope_end());
    assert_ok(ag_wait(device));

    if (replays)
        assert_ok(ag_capture_begin(device));
    for (int statement = 0; statement < STATEMENTS; statement++) {
        ag_scope_begin();
        (choose(&program, 4) ? assign : write_in_place)(&program);
        assert_ok(ag_scope_end());
    }
    if (replays)
        replay_twice(ag_capture_end(device), seed, inputs, given);
    for (int i = 0; i < VARIABLES; i++) {
        results[i] = download(program.variables[i]);
        ag_release(inputs[i]);
        ag_release(program.variables[i]);
    }
}

static void run_rounds(uint64_t seed, bool fuse, struct array results[ROUNDS][VARIABLES]) {
    assert_ok(stream_set_fusion(device->stream, fuse));
    for (int round = 0; round < ROUNDS; round++) {
        int64_t plans = statistic(AG_PLANS);
        run_round(seed, round, false, results[round]);
        CHECK(round != 1 || statistic(AG_PLANS) == plans, "the second round made new plans");
    }
}

/* Returns how many of the values are finite. */
static int64_t check_same_bits(struct array actual, struct array wanted) {
    int64_t finite = 0;
    assert_int_equal(actual.count, wanted.count);
    for (int64_t i = 0; i < actual.count; i++) {
        double value = actual.values[i], expected = wanted.values[i];
        CHECK(isnan(expected) ? isnan(value)
                              : value == expected && !signbit(value) == !signbit(expected),
              "element %d is %.9g, and not %.9g", (int)i, value, expected);
        finite += isfinite(value) != 0;
    }
    return finite;
}

/* ANYGPU_TEST_PROGRAMS sets how many are run, for a longer search. */
TEST(random_programs) {
    int count = on_cpu() ? 300 : 2;
    assert_ok(environment_integer("ANYGPU_TEST_PROGRAMS", 1, INT32_MAX, &count));
    int64_t values = 0, finite = 0;
    for (int seed = 0; seed < count; seed++) {
        name_case("seed %d", seed);
        struct array fused[ROUNDS][VARIABLES], unfused[ROUNDS][VARIABLES];
        int64_t before = statistic(launch_statistic());
        run_rounds((uint64_t)seed, false, unfused);
        int64_t between = statistic(launch_statistic());
        run_rounds((uint64_t)seed, true, fused);
        CHECK(statistic(launch_statistic()) - between < between - before, "nothing was fused");
        for (int round = 0; round < ROUNDS; round++) {
            for (int i = 0; i < VARIABLES; i++) {
                name_case("seed %d, round %d, variable %d", seed, round, i);
                finite += check_same_bits(fused[round][i], unfused[round][i]);
                values += fused[round][i].count;
            }
        }
        free_scratch();
    }
    CHECK(finite > values / 10 * 9, "too many values overflowed for their agreement to mean much");
}

TEST(replays_of_random_programs) {
    for (uint64_t seed = 0; seed < (on_cpu() ? 300 : 1); seed++) {
        struct array eager[VARIABLES], replayed[VARIABLES];
        name_case("seed %d", (int)seed);
        run_round(seed, 0, false, eager);
        run_round(seed, 0, true, replayed);
        for (int i = 0; i < VARIABLES; i++)
            check_same_bits(replayed[i], eager[i]);
        free_scratch();
    }
}

static void shift_and_increment(ag_tensor *x, int64_t to, int64_t from) {
    ag_scope_begin();
    ag_copy_(ag_slice(x, 0, to, to + 4, 1),
             ag_add(ag_slice(x, 0, from, from + 4, 1), ag_number(1)));
    assert_ok(ag_scope_end());
}

/* The two statements differ only in their offsets, and only the second is a hazard. */
TEST(a_cached_plan_does_not_hide_an_overlap) {
    ag_tensor *apart = TENSOR(0, 10, 20, 30, 40, 50, 60, 70), *overlapping = ag_clone(apart);
    assert_ok(ag_wait(device));
    shift_and_increment(apart, 0, 4);
    assert_values(apart, 41, 51, 61, 71, 40, 50, 60, 70);
    shift_and_increment(overlapping, 1, 0);
    assert_values(overlapping, 0, 1, 11, 21, 31, 50, 60, 70);
}

/* A contracted multiply-add would keep the 2^-24 that the product's rounding loses. */
TEST(a_fused_product_is_still_rounded) {
    ag_tensor *x = TENSOR(1 + 0x1p-12);
    ag_scope_begin();
    ag_tensor *result = ag_keep(ag_sub(ag_mul(x, x), ag_number(1 + 0x1p-11)));
    assert_ok(ag_scope_end());
    assert_values(result, 0);
    ag_release(result);
}

TEST(one_scope_may_outgrow_the_queue) {
    ag_tensor *x = TENSOR(0, 1, 2);
    for (int i = 0; i < 10000; i++)
        ag_add_(x, ag_number(1));
    assert_values(x, 10000, 10001, 10002);
}

/* Far more accesses of one storage than the planner searches through at once. */
TEST(many_parts_of_one_tensor_keep_their_order) {
    enum { PARTS = 300, STEPS = 1500 };
    struct array expected = random_integers(SHAPE(PARTS), 0, 9);
    ag_tensor *parts = upload(expected);
    ag_scope_begin();
    for (int step = 0; step < STEPS; step++) {
        int64_t target = draw_below(PARTS), source = draw_below(PARTS);
        ag_copy_(ag_select(parts, 0, target), ag_add(ag_select(parts, 0, source), ag_number(step)));
        expected.values[target] = expected.values[source] + step;
    }
    assert_ok(ag_scope_end());
    assert_exact(parts, expected);
}

SUITE(CASE(random_programs), CASE(replays_of_random_programs),
      CASE(many_parts_of_one_tensor_keep_their_order), CASE(a_cached_plan_does_not_hide_an_overlap),
      CASE(a_fused_product_is_still_rounded), CASE(one_scope_may_outgrow_the_queue))
