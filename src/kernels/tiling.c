#include "kernels/tiling.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    /* No thread loops more often than this in one pass, which keeps well within lavapipe's limit
     * and keeps long sums accurate. */
    MAX_ROUNDS = 2048,
    THREAD_SHIFT = 8,
};
_Static_assert(1 << THREAD_SHIFT == WORKGROUP_THREADS, "the logarithm of the workgroup's size");

static int shared_budget(const struct gpu_limits *limits) {
    return (int)smaller(limits->shared_bytes, limits->profile->shared_bytes);
}

/* ---- Reductions */

int lane_shift_for(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                   bool down_columns) {
    const struct profile *profile = limits->profile;
    /* With rows to spare, a lane takes more terms, and fewer lanes need combining. */
    bool is_busy =
        rows >= (int64_t)limits->cores *
                    (down_columns ? profile->enough_rows_down_columns : profile->enough_rows);
    bool is_large =
        rows >= profile->large_reduction_rows && terms >= profile->large_reduction_terms;
    int wanted =
        log2_up(divide_up(terms, is_busy ? profile->busy_lane_terms : profile->lane_terms));
    int neighbours = is_large  ? profile->large_neighbours_shift
                     : is_busy ? profile->busy_neighbours_shift
                               : profile->neighbours_shift;
    return (int)smaller(wanted,
                        THREAD_SHIFT - (down_columns ? smaller(log2_up(rows), neighbours) : 0));
}

static int reduction_splits(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                            bool down_columns) {
    int shift = lane_shift_for(limits, rows, terms, down_columns);
    int64_t rounds = divide_up(terms, (int64_t)4 << shift);
    int64_t workgroups = divide_up(rows, WORKGROUP_THREADS >> shift);
    int64_t splits = 1;
    const struct profile *profile = limits->profile;
    if (workgroups < (int64_t)limits->cores * profile->split_below_workgroups &&
        rounds > profile->split_above_rounds)
        splits = smaller(rounds / profile->split_rounds,
                         (int64_t)limits->cores * profile->split_workgroups / workgroups);
    return (int)larger(splits, divide_up(rounds, MAX_ROUNDS));
}

/* ---- Contractions */

static struct tile_shape vector_tile(const struct profile *profile,
                                     const struct summation *summation) {
    return profile->vector_tiles[summation->columns >= profile->vector_many_columns
                                     ? 2
                                     : summation->depth > profile->vector_short_depth];
}

struct contraction {
    const struct gpu_limits *limits;
    const struct summation *summation;
    bool is_matmul, on_matrix_units;
};

capability_set matrix_units_for(const struct gpu_limits *limits, capability_set allowed,
                                const struct operation *operation,
                                const struct summation *summation) {
    return smaller(summation->rows, summation->columns) < limits->profile->matrix_unit_side
               ? 0
               : allowed & dtypes[operation->dtype].matrix_units;
}

static struct contraction contraction_of(const struct gpu_limits *limits, capability_set allowed,
                                         const struct operation *operation,
                                         const struct summation *summation) {
    return (struct contraction){limits, summation, operation->primitive == PRIMITIVE_MATMUL,
                                matrix_units_for(limits, allowed, operation, summation) != 0};
}

static bool is_of_vectors(const struct contraction *contraction) {
    const struct profile *profile = contraction->limits->profile;
    const struct summation *summation = contraction->summation;
    return contraction->is_matmul && summation->rows <= profile->vector_rows &&
           summation->depth >= profile->vector_from_depth &&
           summation->columns >= profile->vector_from_columns;
}

/* See templates/depthwise.kernel, which unrolls the window. */
static bool is_depthwise(const struct profile *profile, const struct operation *operation,
                         const struct summation *summation) {
    enum { LONGEST_SIDE = 16 }; /* the kernel has a team of 16 threads for each tap of a line */
    const int32_t *size = operation->window.size;
    return operation->groups > 1 && summation->rows <= profile->depthwise_rows &&
           size[1] <= LONGEST_SIDE && (int64_t)size[0] * size[1] <= profile->depthwise_taps &&
           (operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT ||
            summation->depth <= profile->depthwise_terms);
}

static struct tile_shape depthwise_tile(const struct operation *operation) {
    int taps = operation->window.size[0] * operation->window.size[1];
    bool of_weights = operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    return (struct tile_shape){1, (int16_t)(of_weights ? taps : WORKGROUP_THREADS),
                               WORKGROUP_THREADS, WORKGROUP_THREADS};
}

static int depthwise_splits(const struct gpu_limits *limits, const struct operation *operation,
                            const struct summation *summation) {
    const struct profile *profile = limits->profile;
    if (operation->primitive != PRIMITIVE_CONV_WEIGHT_GRADIENT)
        return 1;
    int64_t windows = summation->batches * summation->rows * summation->columns /
                      depthwise_tile(operation).columns;
    int64_t rounds = divide_up(summation->depth, WORKGROUP_THREADS);
    return (int)larger(divide_up(rounds, profile->depthwise_most_rounds),
                       smaller(rounds / profile->depthwise_fewest_rounds,
                               limits->cores * profile->depthwise_workgroups / windows));
}

/* Shares the tile among the subgroups, as squarely as it can be. */
static struct tile_shape with_subgroup_blocks(const struct gpu_limits *limits,
                                              struct tile_shape tile) {
    tile.row_blocks = (int16_t)(tile.rows / limits->matrix_side);
    tile.column_blocks = (int16_t)(tile.columns / limits->matrix_side);
    for (int subgroups = tile.threads / limits->subgroup; subgroups > 1; subgroups /= 2)
        *(tile.row_blocks > tile.column_blocks ? &tile.row_blocks : &tile.column_blocks) /= 2;
    return tile;
}

static bool fits(const struct contraction *contraction, const struct tile_shape *tile) {
    int sides = tile->rows + tile->columns, bytes = 2 * tile->depth * (sides + 8) * 4;
    if (tile->row_blocks == 0 || tile->column_blocks == 0)
        return false;
    if (contraction->on_matrix_units)
        bytes = (int)larger((sides * tile->depth + 8 * (larger(tile->rows, tile->depth) +
                                                        larger(tile->columns, tile->depth))) *
                                2,
                            tile->rows / tile->row_blocks * (tile->columns + 4) * 4);
    int sums = (int)divide_up(tile->rows * tile->columns, tile->threads);
    return bytes <= shared_budget(contraction->limits) &&
           sums < contraction->limits->profile->registers;
}

/* The cycles that a workgroup takes for one round: to fetch and multiply a tile's depth of terms.
 */
static double round_cycles(const struct contraction *contraction, const struct tile_shape *tile) {
    const struct profile *profile = contraction->limits->profile;
    double fetch_cost =
        contraction->is_matmul ? profile->matmul_fetch_cost : profile->conv_fetch_cost;
    double product_cost =
        tile->row_blocks == 1 ? profile->small_block_product_cost : profile->product_cost;
    if (contraction->on_matrix_units) {
        product_cost = profile->matrix_unit_product_cost;
        fetch_cost = profile->matrix_unit_fetch_cost;
    }
    return (tile->rows * tile->columns * product_cost + (tile->rows + tile->columns) * fetch_cost) *
               tile->depth / profile->products_per_cycle +
           profile->round_cycles;
}

static double cycles(const struct contraction *contraction, const struct tile_shape *tile,
                     int64_t splits) {
    const struct summation *summation = contraction->summation;
    const struct profile *profile = contraction->limits->profile;
    int64_t rounds = divide_up(divide_up(summation->depth, splits), tile->depth);
    int64_t workgroups = splits * summation->batches * divide_up(summation->rows, tile->rows) *
                         divide_up(summation->columns, tile->columns);
    double turns = (double)divide_up(workgroups, contraction->limits->cores);

    /* A core's workgroups hide each other's waits for memory; one alone cannot. */
    double busy = turns * round_cycles(contraction, tile);
    double total =
        (double)rounds * fmax(busy, profile->memory_latency_cycles) +
        turns * profile->epilogue_cycles * (double)larger(tile->rows * tile->columns / 4096, 1);
    if (splits > 1)
        total += profile->second_pass_cycles + turns * tile->rows * tile->columns / 2;
    return total;
}

static struct tile_shape fastest_tile(const struct contraction *contraction, int64_t splits,
                                      double *least) {
    bool units = contraction->on_matrix_units;
    const struct profile *profile = contraction->limits->profile;
    const struct tile_shape *listed = units ? profile->matrix_unit_tiles : profile->baseline_tiles;
    struct tile_shape fastest = {0};
    for (; listed->rows; listed++) {
        struct tile_shape tile =
            units ? with_subgroup_blocks(contraction->limits, *listed) : *listed;
        if (!fits(contraction, &tile))
            continue;
        double estimate = cycles(contraction, &tile, splits);
        if (!fastest.rows || estimate < *least) {
            fastest = tile;
            *least = estimate;
        }
    }
    return fastest;
}

struct tile_shape tile_for(const struct gpu_limits *limits, capability_set allowed,
                           const struct operation *operation, const struct summation *summation) {
    struct contraction contraction = contraction_of(limits, allowed, operation, summation);
    double estimate = 0;
    if (is_depthwise(limits->profile, operation, summation))
        return depthwise_tile(operation);
    return is_of_vectors(&contraction) ? vector_tile(limits->profile, summation)
                                       : fastest_tile(&contraction, operation->splits, &estimate);
}

static int contraction_splits(const struct contraction *contraction) {
    enum { SHALLOWEST_TILE = 8 };
    const struct profile *profile = contraction->limits->profile;
    int64_t depth = contraction->summation->depth;
    int64_t best = divide_up(depth, (int64_t)SHALLOWEST_TILE * MAX_ROUNDS);
    if (is_of_vectors(contraction))
        return (int)divide_up(depth, profile->vector_longest_split);
    if (depth < profile->split_from_depth)
        return 1;
    double least = 0, estimate = 0;
    fastest_tile(contraction, best, &least);
    for (int64_t splits = best * 2; splits * profile->shortest_split <= depth; splits *= 2) {
        fastest_tile(contraction, splits, &estimate);
        if (estimate < least) {
            least = estimate;
            best = splits;
        }
    }
    return (int)best;
}

int splits_for(const struct gpu_limits *limits, capability_set allowed,
               const struct operation *operation, const struct summation *summation,
               bool down_columns) {
    if (operation->primitive == PRIMITIVE_REDUCE)
        return reduction_splits(limits, summation->rows, summation->depth, down_columns);
    if (is_depthwise(limits->profile, operation, summation))
        return depthwise_splits(limits, operation, summation);
    struct contraction contraction = contraction_of(limits, allowed, operation, summation);
    return contraction_splits(&contraction);
}

/* ---- Attention */

struct tile_shape attention_tile_for(const struct gpu_limits *limits, capability_set allowed,
                                     const struct operation *operation,
                                     const struct summation *summation, int head_width,
                                     int value_width, capability_set *used) {
    const struct profile *profile = limits->profile;
    if (operation->primitive == PRIMITIVE_ATTENTION &&
        summation->rows <= profile->attention_few_queries)
        return (struct tile_shape){.rows = 1, .threads = WORKGROUP_THREADS};

    int widths = head_width + value_width;
    bool is_narrow =
        operation->primitive == PRIMITIVE_ATTENTION && widths <= profile->attention_narrow_widths;
    struct tile_shape tile = profile->attention_unit_tiles[!is_narrow];
    /* Two stages, whose lines have padding, a spare octet and a query's row statistics. */
    int line_bytes = 2 * (int)(round_up(head_width, 16) + round_up(value_width, 16)) + 3 * 16;
    while (2 * tile.columns * line_bytes > shared_budget(limits))
        tile.columns /= 2;

    /* The keys grow by one with each generated token, so their number must not choose the kernel.
     */
    const capability_set needed = CAN(TILE_ITEMS) | CAN(SUBGROUPS);
    capability_set units = matrix_units_for(limits, allowed, operation,
                                            &(struct summation){1, summation->rows, INT64_MAX});
    if (units && (allowed & needed) == needed && tile.columns >= limits->matrix_side) {
        *used |= units | needed;
        tile.rows = (int16_t)(tile.threads / limits->subgroup * limits->matrix_side);
        return tile;
    }
    int16_t blocks = widths <= profile->attention_two_block_widths &&
                             summation->rows > profile->attention_two_block_rows
                         ? 2
                         : 1;
    return (struct tile_shape){
        .rows = (int16_t)(32 * blocks), .threads = WORKGROUP_THREADS, .row_blocks = blocks};
}
