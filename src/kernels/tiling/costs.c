#include "kernels/tiling/costs.h"

#include "base/arithmetic.h"
#include "ir/packing.h"

#include <math.h>

enum { WORD_BYTES = 4, OCTET = 8, WINOGRAD_COMPONENTS = 4 };

static int sum_bytes(const struct contraction *contraction) {
    return (int)larger(contraction->element_bytes, WORD_BYTES);
}

/* The columns for which a thread of vector.kernel has sums. */
static int own_columns(const struct contraction *contraction, const struct tile_shape *tile) {
    int run = RUN_BYTES / contraction->element_bytes;
    return contraction->runs_along_depth ? tile->columns * (tile->depth / run) / tile->threads
                                         : run;
}

/* These two follow the declarations in the templates. */
static int shared_bytes_of(const struct contraction *contraction, const struct tiling *tiling) {
    const struct tile_shape *tile = &tiling->tile;
    int sides = tile->rows + tile->columns;
    if (tiling->method == BY_MATRIX_UNITS) {
        int lines = (int)(larger(tile->rows, tile->depth) + larger(tile->columns, tile->depth));
        if (contraction->limits->profile->stages_along_depth)
            lines += sides / 16;
        return (int)larger(sides * tile->depth * contraction->element_bytes + lines * RUN_BYTES,
                           tile->rows / tile->row_blocks * (tile->columns + 4) * WORD_BYTES);
    }
    if (tiling->method == BY_BUNDLE_UNITS) {
        const struct gpu_limits *limits = contraction->limits;
        return tile->threads / limits->subgroup * tile->column_blocks * limits->matrix.rows *
               limits->matrix.columns * WORD_BYTES;
    }
    if (tiling->method == BY_BUNDLES)
        return tile->row_blocks * (tile->column_blocks * tile->threads + tile->columns) *
               WORD_BYTES;
    if (tiling->method == BY_VECTORS)
        return tile->row_blocks * (own_columns(contraction, tile) * tile->threads + tile->columns) *
               sum_bytes(contraction);
    int lines = tiling->method == BY_WINOGRAD ? tile->depth * WINOGRAD_COMPONENTS
                : tiling->method == BY_DOTS   ? tile->depth / 2
                                              : tile->depth;
    return (int)larger(2 * lines * (sides + 8), 16 * tile->threads) * sum_bytes(contraction) +
           RUN_BYTES;
}

static int registers_of(const struct contraction *contraction, const struct tiling *tiling) {
    const struct tile_shape *tile = &tiling->tile;
    int sums = 16 * tile->row_blocks * tile->column_blocks;
    int fetched =
        (tile->rows + tile->columns) * tile->depth * contraction->element_bytes / WORD_BYTES;
    if (tiling->method == BY_MATRIX_UNITS) {
        sums = tile->rows * tile->columns / tile->threads;
        if (window_taps(&contraction->operation->window) > 1) /* half the runs have coordinates */
            fetched += fetched * 3 / OCTET;
    } else if (tiling->method == BY_VECTORS) {
        sums = tile->rows * own_columns(contraction, tile);
        fetched *= tile->depths_at_once;
    } else if (takes_long_bundles(tiling->method)) { /* a byte for each code, and two scales */
        sums = tile->column_blocks *
               (tiling->method == BY_BUNDLES ? tile->rows : OCTET * tile->row_blocks);
        fetched = tile->columns * tile->depth / LONG_BUNDLE * (LONG_BUNDLE / WORD_BYTES + 2);
    } else if (tiling->method == BY_WINOGRAD) {
        fetched *= WINOGRAD_COMPONENTS;
    }
    if (kind_of(contraction->operation->primitive) == KIND_CONV &&
        tiling->method != BY_MATRIX_UNITS)
        fetched += (tiling->swapped ? tile->rows : tile->columns) * tile->depth *
                   contraction->limits->profile->conv_registers;
    return sums * sum_bytes(contraction) / WORD_BYTES + fetched / tile->threads +
           contraction->limits->profile->working_registers;
}

void count_residents(const struct contraction *contraction, bool is_measured,
                     struct tiling *tiling) {
    const struct gpu_limits *limits = contraction->limits;
    const struct profile *profile = limits->profile;
    int table = reads_packed(contraction->operation->primitive) ? 16 * WORD_BYTES : 0;
    int shared = shared_bytes_of(contraction, tiling) + table;
    int registers = registers_of(contraction, tiling);
    bool fits = is_measured ? shared <= limits->shared_bytes
                            : shared <= shared_budget(limits) && registers <= profile->registers;
    if (tiling->method == BY_MATRIX_UNITS && registers < profile->registers)
        registers = (int)smaller(registers + profile->unit_surplus_registers, profile->registers);
    int64_t room = smaller(profile->core_registers / (registers * tiling->tile.threads),
                           profile->core_shared_bytes / shared);
    tiling->residents = fits ? (int)larger(room, 1) : 0;
}

/* What one multiply-add costs, with its share of the loads from shared memory or the cache. */
static double product_cost(const struct contraction *contraction, const struct tiling *tiling) {
    const struct profile *profile = contraction->limits->profile;
    const struct tile_shape *tile = &tiling->tile;
    const struct matrix_tile *matrix = &contraction->limits->matrix;
    double cost = contraction->element_bytes > WORD_BYTES ? profile->float64_cost : 1;
    switch (tiling->method) {
    case BY_MATRIX_UNITS:
        return profile->matrix_unit_cost +
               profile->matrix_unit_load_cost * (1.0 / (tile->row_blocks * matrix->rows) +
                                                 1.0 / (tile->column_blocks * matrix->columns));
    case BY_VECTORS:
        return cost + profile->vector_fetch_cost / own_columns(contraction, tile);
    case BY_BUNDLES:
        return cost + profile->decoding_cost / tile->rows;
    case BY_BUNDLE_UNITS:
        return profile->matrix_unit_cost + profile->decoding_cost / tile->rows;
    case BY_WINOGRAD:
        cost *= WINOGRAD_COMPONENTS;
        return cost + cost * profile->block_load_cost / (tile->row_blocks * tile->column_blocks);
    case BY_DOTS:
        return (cost + profile->block_load_cost / (tile->row_blocks * tile->column_blocks)) / 2;
    case BY_BLOCKS:
        return cost + profile->block_load_cost * sum_bytes(contraction) / WORD_BYTES /
                          (tile->row_blocks * tile->column_blocks);
    case BY_ELEMENTS:
    case BY_PLANES:
    case BY_CHANNELS:
        break;
    }
    return profile->element_cost;
}

/* What it costs to bring one element of a factor into the workgroup. */
static double fetch_cost(const struct contraction *contraction, const struct tiling *tiling) {
    const struct profile *profile = contraction->limits->profile;
    return tiling->method == BY_MATRIX_UNITS ? profile->matrix_unit_fetch_cost
           : tiling->method == BY_VECTORS || takes_long_bundles(tiling->method)
               ? profile->vector_fetch_cost
           : tiling->method == BY_WINOGRAD                           ? profile->winograd_fetch_cost
           : kind_of(contraction->operation->primitive) == KIND_CONV ? profile->conv_fetch_cost
                                                                     : profile->matmul_fetch_cost;
}

static double factor_bytes(const struct contraction *contraction) {
    const struct operation *operation = contraction->operation;
    double first = contraction->element_bytes, second = first;
    if (reads_packed(operation->primitive))
        second = (double)formats[operation->format].block_bytes /
                 formats[operation->format].block_elements;
    return (double)layout_count(contraction->operands[0]) * first +
           (double)layout_count(contraction->operands[1]) * second;
}

double estimate_cycles(const struct contraction *contraction, const struct tiling *tiling) {
    const struct profile *profile = contraction->limits->profile;
    const struct tile_shape *tile = &tiling->tile;
    const struct summation *sizes = &tiling->sizes;
    double cores = contraction->limits->cores, area = tile->rows * tile->columns;
    double results = (double)sizes->batches * (double)sizes->rows * (double)sizes->columns;
    double depth = tile->depth * (tiling->method == BY_VECTORS ? tile->depths_at_once : 1);
    double rounds = ceil((double)sizes->depth / tiling->splits / depth);
    double workgroups = tiling->splits *
                        (tiling->method == BY_ELEMENTS
                             ? ceil(results / area)
                             : (double)sizes->batches * (double)divide_up(sizes->rows, tile->rows) *
                                   (double)divide_up(sizes->columns, tile->columns));
    double turns = ceil(workgroups / cores), waves = ceil(turns / tiling->residents);

    double words = (double)sum_bytes(contraction) / WORD_BYTES;
    double fetches = tiling->method == BY_ELEMENTS        ? 0
                     : takes_long_bundles(tiling->method) ? tile->rows * words
                                                          : (tile->rows + tile->columns) * words;
    double round =
        (area * product_cost(contraction, tiling) + fetches * fetch_cost(contraction, tiling)) *
        depth / profile->products_per_cycle;
    double epilogue = area * (tiling->method == BY_WINOGRAD ? WINOGRAD_COMPONENTS : 1) *
                      profile->epilogue_cost / profile->products_per_cycle;
    /* The workgroups on a core hide each other's waits, and one that is alone cannot. But one that
     * fills a core with Winograd's slices was timed to do as well as two. */
    double exposed = tiling->method == BY_WINOGRAD && tiling->residents == 1 ? round / 2 : round;
    double busy = turns * (rounds * (round + profile->round_cycles) + epilogue);
    double alone =
        waves * (rounds * fmax(exposed + profile->barrier_cycles, profile->memory_latency_cycles) +
                 epilogue + profile->start_cycles);
    double moving = factor_bytes(contraction) / profile->bytes_per_cycle / cores;
    double total = cbrt(busy * busy * busy + alone * alone * alone + moving * moving * moving);
    if (tiling->splits > 1)
        total += profile->second_pass_cycles + 2 * results * tiling->splits *
                                                   sum_bytes(contraction) /
                                                   profile->bytes_per_cycle / cores;
    return total;
}
