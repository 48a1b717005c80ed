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
    int wanted = log2_up(divide_up(terms, many_rows ? 16 : 4));
    int most = THREAD_SHIFT;
    if (down_columns) /* enough neighbouring rows stay together to fill a line of the cache */
        most -= (int)smaller(log2_up(rows), many_rows ? 5 : 3);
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

static const struct tile tiles[] = {
    {128, 128, 8, 2, 2, 2}, {64, 128, 16, 2, 2, 2}, {64, 64, 16, 1, 1, 2},
    {32, 64, 32, 1, 1, 2},  {32, 32, 32, 1, 1, 2},  {16, 64, 32, 1, 1, 2},
    {64, 16, 32, 1, 1, 2},  {16, 32, 64, 1, 1, 2},  {16, 16, 64, 1, 1, 2},
};

/* A rough count of a core's cycles. It only has to rank the choices. */
enum {
    PRODUCTS_PER_CYCLE = 128,
    MEMORY_LATENCY = 700,
    FINISH_CYCLES = 300,
    SECOND_PASS_CYCLES = 7000,
};

static int shared_bytes(const struct tile *tile) {
    return tile->stages * tile->depth * (tile->rows + tile->columns + 8) * (int)sizeof(float);
}

static double cycles(const struct gpu_limits *limits, enum primitive primitive,
                     const struct summation *summation, const struct tile *tile, int64_t splits) {
    double fetch_cost = primitive == PRIMITIVE_MATMUL ? 5 : 24; /* in products */
    double shared_load_cost = tile->row_blocks == 1 ? 1.7 : 1.15;
    double round = (tile->rows * tile->columns * shared_load_cost +
                    (tile->rows + tile->columns) * fetch_cost) *
                       tile->depth / PRODUCTS_PER_CYCLE +
                   60;
    int64_t rounds = divide_up(divide_up(summation->depth, splits), tile->depth);
    int64_t workgroups = splits * summation->batches * divide_up(summation->rows, tile->rows) *
                         divide_up(summation->columns, tile->columns);
    double turns = (double)divide_up(workgroups, limits->cores);

    /* A core's workgroups hide each other's waits for memory; one alone cannot. */
    double per_round = turns * round > MEMORY_LATENCY ? turns * round : MEMORY_LATENCY;
    double total =
        (double)rounds * per_round + turns * FINISH_CYCLES * tile->row_blocks * tile->column_blocks;
    if (splits > 1)
        total += SECOND_PASS_CYCLES + turns * tile->rows * tile->columns / 2;
    return total;
}

static const struct tile *fastest_tile(const struct gpu_limits *limits, enum primitive primitive,
                                       const struct summation *summation, int64_t splits,
                                       double *least) {
    const struct tile *fastest = NULL;
    for (const struct tile *tile = tiles; tile < tiles + LENGTH(tiles); tile++) {
        if (shared_bytes(tile) > limits->shared_bytes)
            continue;
        double estimate = cycles(limits, primitive, summation, tile, splits);
        if (!fastest || estimate < *least) {
            fastest = tile;
            *least = estimate;
        }
    }
    return fastest;
}

struct tile tile_for(const struct gpu_limits *limits, enum primitive primitive,
                     const struct summation *summation, int splits) {
    double estimate = 0;
    return *fastest_tile(limits, primitive, summation, splits, &estimate);
}

static int contraction_splits(const struct gpu_limits *limits, enum primitive primitive,
                              const struct summation *summation) {
    enum { SHALLOWEST_TILE = 8, SHORTEST_SPLIT = 128, WORTH_SPLITTING = 768 };
    int64_t best = divide_up(summation->depth, (int64_t)SHALLOWEST_TILE * MAX_ROUNDS);
    if (summation->depth < WORTH_SPLITTING)
        return 1;
    double least = 0, estimate = 0;
    fastest_tile(limits, primitive, summation, best, &least);
    for (int64_t splits = best * 2; splits * SHORTEST_SPLIT <= summation->depth; splits *= 2) {
        fastest_tile(limits, primitive, summation, splits, &estimate);
        if (estimate < least) {
            least = estimate;
            best = splits;
        }
    }
    return (int)best;
}

int splits_for(const struct gpu_limits *limits, enum primitive primitive,
               const struct summation *summation, bool down_columns) {
    return primitive == PRIMITIVE_REDUCE
               ? reduction_splits(limits, summation->rows, summation->depth, down_columns)
               : contraction_splits(limits, primitive, summation);
}
