#include "kernels/tiling.h"

#include "base/arithmetic.h"

enum {
    /* No thread loops more often than this in one pass, which keeps well within lavapipe's limit
     * and keeps long sums accurate. */
    MAX_ROUNDS = 2048,
    THREAD_SHIFT = 8,
};
_Static_assert(1 << THREAD_SHIFT == WORKGROUP_THREADS, "the logarithm of the workgroup's size");

/* ---- Reductions */

int lane_shift_for(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                   bool down_columns) {
    /* With rows to spare, a lane takes more terms, and fewer lanes need combining. */
    bool many_rows = rows >= (int64_t)limits->cores * 32;
    bool enough_rows = down_columns ? many_rows : rows >= (int64_t)limits->cores * 8;
    int wanted = log2_up(divide_up(terms, enough_rows ? 16 : 4));
    int most = THREAD_SHIFT;
    if (down_columns) /* enough neighbouring rows stay together to fill a line of the cache */
        most -= (int)smaller(log2_up(rows), rows >= 256 && terms >= 128 ? 6 : many_rows ? 5 : 3);
    return (int)smaller(wanted, most);
}

static int reduction_splits(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                            bool down_columns) {
    int shift = lane_shift_for(limits, rows, terms, down_columns);
    int64_t rounds = divide_up(terms, (int64_t)4 << shift);
    int64_t workgroups = divide_up(rows, WORKGROUP_THREADS >> shift);
    int64_t splits = 1;
    if (workgroups < (int64_t)limits->cores * 2 && rounds > 16)
        splits = smaller(rounds / 4, (int64_t)limits->cores * 16 / workgroups);
    return (int)larger(splits, divide_up(rounds, MAX_ROUNDS));
}

/* ---- Contractions */

/* Each list ends with an empty tile. */
static const struct tile baseline_tiles[] = {{128, 128, 8, 256, 2, 2}, {64, 128, 16, 256, 2, 2},
                                             {64, 64, 16, 256, 1, 1},  {32, 64, 32, 256, 1, 1},
                                             {32, 32, 32, 256, 1, 1},  {16, 64, 32, 256, 1, 1},
                                             {64, 16, 32, 256, 1, 1},  {16, 32, 64, 256, 1, 1},
                                             {16, 16, 64, 256, 1, 1},  {0}};

/* For matrix units, whose blocks depend on the device. Where a core is sure to hold two workgroups,
 * small ones overlap best. Elsewhere a workgroup may be alone, and needs deep rounds. */
static const struct tile paired_tiles[] = {{128, 128, 32, 128}, {64, 256, 32, 128},
                                           {64, 128, 64, 256},  {64, 64, 64, 128},
                                           {32, 64, 64, 128},   {0}};
static const struct tile lone_tiles[] = {{128, 128, 64, 256},
                                         {128, 192, 64, 256},
                                         {64, 256, 64, 256},
                                         {64, 128, 32, 128},
                                         {64, 64, 64, 128},
                                         {32, 64, 64, 128},
                                         {0}};

/* A single row's product is over in a few trips to memory, so it is cut to take the fewest. Only
 * one with columns to spare can afford to read them in longer runs. */
static struct tile vector_tile(const struct summation *summation) {
    enum { MANY_COLUMNS = 8192, ONE_TRIP = 1024 };
    if (summation->columns >= MANY_COLUMNS)
        return (struct tile){1, 16, 256, 256, .depths_at_once = 3};
    return (struct tile){1, 8, 512, 256, .depths_at_once = summation->depth > ONE_TRIP ? 6 : 2};
}

/* A rough count of a core's cycles. It only has to rank the choices. */
enum {
    PRODUCTS_PER_CYCLE = 128,
    MEMORY_LATENCY = 700,
    FINISH_CYCLES = 300,
    SECOND_PASS_CYCLES = 7000,
};

struct contraction {
    const struct gpu_limits *limits;
    const struct summation *summation;
    bool is_matmul, on_matrix_units;
};

capability_set matrix_units_for(capability_set allowed, const struct operation *operation,
                                const struct summation *summation) {
    enum { SHORTEST_SIDE = 16 };
    return smaller(summation->rows, summation->columns) < SHORTEST_SIDE
               ? 0
               : allowed & tiles_of(operation->dtype);
}

static struct contraction contraction_of(const struct gpu_limits *limits, capability_set allowed,
                                         const struct operation *operation,
                                         const struct summation *summation) {
    return (struct contraction){limits, summation, operation->primitive == PRIMITIVE_MATMUL,
                                matrix_units_for(allowed, operation, summation) != 0};
}

static bool is_of_vectors(const struct contraction *contraction) {
    enum { MOST_ROWS = 4, FEWEST_TERMS = 128, FEWEST_COLUMNS = 16 };
    const struct summation *summation = contraction->summation;
    return contraction->is_matmul && summation->rows <= MOST_ROWS &&
           summation->depth >= FEWEST_TERMS && summation->columns >= FEWEST_COLUMNS;
}

/* See templates/depthwise.kernel, which unrolls the window. */
static bool is_depthwise(const struct operation *operation, const struct summation *summation) {
    enum { MOST_ROWS = 4, LONGEST_SIDE = 16, MOST_TAPS = 64, MOST_TERMS = 512 };
    const int32_t *size = operation->window.size;
    return operation->groups > 1 && summation->rows <= MOST_ROWS && size[1] <= LONGEST_SIDE &&
           (int64_t)size[0] * size[1] <= MOST_TAPS &&
           (operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT ||
            summation->depth <= MOST_TERMS);
}

static struct tile depthwise_tile(const struct operation *operation) {
    int taps = operation->window.size[0] * operation->window.size[1];
    bool of_weights = operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    return (struct tile){1, (int16_t)(of_weights ? taps : WORKGROUP_THREADS), WORKGROUP_THREADS,
                         WORKGROUP_THREADS};
}

static int depthwise_splits(const struct gpu_limits *limits, const struct operation *operation,
                            const struct summation *summation) {
    enum { FEWEST_ROUNDS = 16, MOST_ROUNDS = 512, WORKGROUPS_PER_CORE = 16 };
    if (operation->primitive != PRIMITIVE_CONV_WEIGHT_GRADIENT)
        return 1;
    int64_t windows = summation->batches * summation->rows * summation->columns /
                      depthwise_tile(operation).columns;
    int64_t rounds = divide_up(summation->depth, WORKGROUP_THREADS);
    return (int)larger(
        divide_up(rounds, MOST_ROUNDS),
        smaller(rounds / FEWEST_ROUNDS, limits->cores * WORKGROUPS_PER_CORE / windows));
}

/* Shares the tile among the subgroups, as squarely as it can be. */
static struct tile with_subgroup_blocks(const struct gpu_limits *limits, struct tile tile) {
    tile.row_blocks = (int16_t)(tile.rows / limits->matrix_side);
    tile.column_blocks = (int16_t)(tile.columns / limits->matrix_side);
    for (int subgroups = tile.threads / limits->subgroup; subgroups > 1; subgroups /= 2)
        *(tile.row_blocks > tile.column_blocks ? &tile.row_blocks : &tile.column_blocks) /= 2;
    return tile;
}

static bool fits(const struct contraction *contraction, const struct tile *tile) {
    int sides = tile->rows + tile->columns, bytes = 2 * tile->depth * (sides + 8) * 4;
    if (tile->row_blocks == 0 || tile->column_blocks == 0)
        return false;
    if (contraction->on_matrix_units)
        bytes = (int)larger((sides * tile->depth + 8 * (larger(tile->rows, tile->depth) +
                                                        larger(tile->columns, tile->depth))) *
                                2,
                            tile->rows / tile->row_blocks * (tile->columns + 4) * 4);
    return bytes <= contraction->limits->shared_bytes;
}

/* Of bringing in and multiplying one tile's depth of terms. Costs are counted in products. */
static double round_cycles(const struct contraction *contraction, const struct tile *tile) {
    double fetch_cost = contraction->is_matmul ? 5 : 24;
    double product_cost = tile->row_blocks == 1 ? 1.7 : 1.15;
    if (contraction->on_matrix_units) {
        product_cost = 0.1;
        fetch_cost = 6.4;
    }
    return (tile->rows * tile->columns * product_cost + (tile->rows + tile->columns) * fetch_cost) *
               tile->depth / PRODUCTS_PER_CYCLE +
           60;
}

static double cycles(const struct contraction *contraction, const struct tile *tile,
                     int64_t splits) {
    const struct summation *summation = contraction->summation;
    int64_t rounds = divide_up(divide_up(summation->depth, splits), tile->depth);
    int64_t workgroups = splits * summation->batches * divide_up(summation->rows, tile->rows) *
                         divide_up(summation->columns, tile->columns);
    double turns = (double)divide_up(workgroups, contraction->limits->cores);

    /* A core's workgroups hide each other's waits for memory; one alone cannot. */
    double busy = turns * round_cycles(contraction, tile);
    double total = (double)rounds * (busy > MEMORY_LATENCY ? busy : MEMORY_LATENCY) +
                   turns * FINISH_CYCLES * (double)larger(tile->rows * tile->columns / 4096, 1);
    if (splits > 1)
        total += SECOND_PASS_CYCLES + turns * tile->rows * tile->columns / 2;
    return total;
}

static struct tile fastest_tile(const struct contraction *contraction, int64_t splits,
                                double *least) {
    bool units = contraction->on_matrix_units;
    const struct tile *listed = !units                                  ? baseline_tiles
                                : contraction->limits->pairs_workgroups ? paired_tiles
                                                                        : lone_tiles;
    struct tile fastest = {0};
    for (; listed->rows; listed++) {
        struct tile tile = units ? with_subgroup_blocks(contraction->limits, *listed) : *listed;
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

struct tile tile_for(const struct gpu_limits *limits, capability_set allowed,
                     const struct operation *operation, const struct summation *summation) {
    struct contraction contraction = contraction_of(limits, allowed, operation, summation);
    double estimate = 0;
    if (is_depthwise(operation, summation))
        return depthwise_tile(operation);
    return is_of_vectors(&contraction) ? vector_tile(summation)
                                       : fastest_tile(&contraction, operation->splits, &estimate);
}

static int contraction_splits(const struct contraction *contraction) {
    enum {
        SHALLOWEST_TILE = 8,
        SHORTEST_SPLIT = 128,
        WORTH_SPLITTING = 768,
        LONGEST_VECTOR = 8192
    };
    int64_t depth = contraction->summation->depth;
    int64_t best = divide_up(depth, (int64_t)SHALLOWEST_TILE * MAX_ROUNDS);
    if (is_of_vectors(contraction))
        return (int)divide_up(depth, LONGEST_VECTOR);
    if (depth < WORTH_SPLITTING)
        return 1;
    double least = 0, estimate = 0;
    fastest_tile(contraction, best, &least);
    for (int64_t splits = best * 2; splits * SHORTEST_SPLIT <= depth; splits *= 2) {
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
    if (is_depthwise(operation, summation))
        return depthwise_splits(limits, operation, summation);
    struct contraction contraction = contraction_of(limits, allowed, operation, summation);
    return contraction_splits(&contraction);
}

/* ---- Attention */

struct tile attention_tile_for(const struct gpu_limits *limits, capability_set allowed,
                               const struct operation *operation, const struct summation *summation,
                               int head_width, int value_width, capability_set *used) {
    enum { FEW_QUERIES = 4 };
    if (operation->primitive == PRIMITIVE_ATTENTION && summation->rows <= FEW_QUERIES)
        return (struct tile){.rows = 1, .threads = WORKGROUP_THREADS};

    /* The gradients need so many registers that only small workgroups overlap. */
    int widths = head_width + value_width;
    struct tile tile = {.columns = 32, .threads = WORKGROUP_THREADS / 2, .row_blocks = 1};
    if (operation->primitive == PRIMITIVE_ATTENTION && widths <= 160)
        tile = (struct tile){.columns = 64, .threads = WORKGROUP_THREADS, .row_blocks = 1};
    /* Two stages, whose lines have padding, a spare octet and the facts of a query. */
    int line_bytes = 2 * (int)(round_up(head_width, 16) + round_up(value_width, 16)) + 3 * 16;
    while (2 * tile.columns * line_bytes > limits->shared_bytes)
        tile.columns /= 2;

    /* The others grow with each generated token, so they must not choose the kernel. */
    const capability_set needed = CAN(TILE_ITEMS) | CAN(SUBGROUPS);
    capability_set units =
        matrix_units_for(allowed, operation, &(struct summation){1, summation->rows, INT64_MAX});
    if (units && (allowed & needed) == needed && tile.columns >= limits->matrix_side) {
        *used |= units | needed;
        tile.rows = (int16_t)(tile.threads / limits->subgroup * limits->matrix_side);
        return tile;
    }
    int16_t blocks = widths <= 256 && summation->rows > 64 ? 2 : 1;
    return (struct tile){
        .rows = (int16_t)(32 * blocks), .threads = WORKGROUP_THREADS, .row_blocks = blocks};
}
