/* Chooses a contraction's method, tile and splits. A depthwise convolution has a method of its own.
 * Otherwise every listed tile of every method that applies is priced, and the cheapest is taken. */
#include "kernels/tiling/costs.h"

#include "base/arithmetic.h"
#include "ir/packing.h"
#include "kernels/tiling/candidates.h"

#include <math.h>

bool matrix_runs_along_depth(const struct layout *matrices, int factor) {
    int terms = 3 - factor, places = 2 + factor;
    int64_t across = matrices->sizes[places] == 1 ? 0 : matrices->strides[places];
    int64_t down = matrices->sizes[terms] == 1 ? 0 : matrices->strides[terms];
    return across == 0 || (down != 0 && down <= across);
}

/* ---- The products, as a kernel sees them */

static void swap_factors(struct tiling *tiling) {
    tiling->sizes = (struct summation){tiling->sizes.batches, tiling->sizes.columns,
                                       tiling->sizes.rows, tiling->sizes.depth};
    tiling->swapped = true;
}

/* `span` neighbours along a line of the image make one point of the lattice. */
static void lay_out_conv(const struct contraction *contraction, int span, struct tiling *tiling) {
    const struct operation *operation = contraction->operation;
    const struct window *window = &operation->window;
    bool of_weights = operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    bool has_phases = operation->primitive == PRIMITIVE_CONV_INPUT_GRADIENT &&
                      tiling->method != BY_PLANES && tiling->method != BY_CHANNELS;
    const struct layout *positions = contraction->operands[of_weights ? 0 : 2];
    struct summation *sizes = &tiling->sizes;
    int64_t points = positions->sizes[VOLUME_BATCH];
    int64_t weights = contraction->operands[1]->sizes[VOLUME_CHANNEL] / operation->groups;
    for (int d = VOLUME_Z; d <= VOLUME_X; d++) {
        int axis = window_axis_of(d), phases = has_phases ? window->stride[axis] : 1;
        points *= tiling->lattice[d - VOLUME_Z] =
            divide_up(positions->sizes[d], d == VOLUME_X ? phases * span : phases);
        if (d != VOLUME_X || tiling->method != BY_WINOGRAD)
            weights *= divide_up(window->size[axis], has_phases ? tap_period(window, axis) : 1);
        sizes->batches *= phases;
    }
    sizes->columns = of_weights ? weights : points;
    sizes->depth = of_weights ? points : weights;
    if (!of_weights && tiling->method != BY_PLANES && has_channels_last(contraction->operands[2]))
        swap_factors(tiling);
}

static struct tiling start_tiling(const struct contraction *contraction, enum method method) {
    const struct operation *operation = contraction->operation;
    struct tiling tiling = {.method = method,
                            .splits = 1,
                            .residents = 1,
                            .sizes = contraction_summation(operation, contraction->operands[0],
                                                           contraction->operands[2])};
    if (kind_of(operation->primitive) == KIND_CONV)
        lay_out_conv(contraction,
                     method == BY_WINOGRAD   ? 2
                     : method == BY_CHANNELS ? contraction->limits->profile->depthwise_span
                                             : 1,
                     &tiling);
    else if (method == BY_VECTORS && tiling.sizes.columns < tiling.sizes.rows)
        swap_factors(&tiling);
    return tiling;
}

/* ---- Depthwise convolutions */

static bool is_switched_off(const struct contraction *contraction, enum method method) {
    struct form_name form = name_form(contraction->operation, method, (struct tile_shape){0});
    return weight_of(contraction->limits->profile, &form) == SWITCHED_OFF;
}

static bool suits_channels(const struct contraction *contraction) {
    const struct operation *operation = contraction->operation;
    int weight = operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT ? 2 : 0;
    if (operation->groups % 4 != 0 || is_switched_off(contraction, BY_CHANNELS) ||
        !fits_depthwise_span(&operation->window, contraction->limits->profile->depthwise_span))
        return false;
    for (int i = 0; i < 3; i++) {
        const struct layout *operand = contraction->operands[i];
        int channels = i == weight ? 0 : VOLUME_CHANNEL;
        if (operand->sizes[channels] != operation->groups ||
            !layout_has_aligned_runs(operand, channels, 4) ||
            (i != weight && !has_channels_last(operand)))
            return false;
    }
    return true;
}

static struct tiling tile_by_channels(const struct contraction *contraction) {
    const struct profile *profile = contraction->limits->profile;
    const struct operation *operation = contraction->operation;
    struct tiling tiling = start_tiling(contraction, BY_CHANNELS);
    tiling.tile = (struct tile_shape){(int16_t)profile->depthwise_span, 4, 1,
                                      (int16_t)profile->depthwise_threads};
    if (operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT) {
        int64_t threads =
            operation->groups / 4 * (tiling.sizes.columns / operation->window.size[WINDOW_X]);
        tiling.splits = (int)larger(divide_up(tiling.sizes.depth, MAX_ROUNDS),
                                    smaller(tiling.sizes.depth / profile->depthwise_fewest_spans,
                                            (int64_t)contraction->limits->cores *
                                                profile->depthwise_core_threads / threads));
    }
    return tiling;
}

/* Whether a group's neighbouring channels fill the widest loads. */
static bool has_channels_in_runs(const struct contraction *contraction) {
    const struct layout *images = contraction->operands[1];
    return images->strides[VOLUME_CHANNEL] == 1 &&
           images->sizes[VOLUME_CHANNEL] / contraction->operation->groups %
                   (RUN_BYTES / contraction->element_bytes) ==
               0;
}

static bool suits_planes(const struct contraction *contraction) {
    enum { LONGEST_SUMMED_LINE = 16 }; /* a weight's gradient has 16 threads for each tap of one */
    const struct profile *profile = contraction->limits->profile;
    const struct operation *operation = contraction->operation;
    const int32_t *size = operation->window.size;
    struct summation sizes =
        contraction_summation(operation, contraction->operands[0], contraction->operands[2]);
    return !is_switched_off(contraction, BY_PLANES) && sizes.rows <= profile->depthwise_rows &&
           !has_channels_in_runs(contraction) &&
           (int64_t)size[WINDOW_Y] * size[WINDOW_X] <= profile->depthwise_taps &&
           (operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT
                ? size[WINDOW_X] <= LONGEST_SUMMED_LINE
                : sizes.depth <= profile->depthwise_terms);
}

static struct tiling tile_by_planes(const struct contraction *contraction) {
    const struct profile *profile = contraction->limits->profile;
    const struct operation *operation = contraction->operation;
    struct tiling tiling = start_tiling(contraction, BY_PLANES);
    tiling.tile = (struct tile_shape){1, WORKGROUP_THREADS, WORKGROUP_THREADS, WORKGROUP_THREADS};
    if (operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT) {
        const struct summation *sizes = &tiling.sizes;
        tiling.tile.columns =
            (int16_t)(operation->window.size[WINDOW_Y] * operation->window.size[WINDOW_X]);
        int64_t planes = sizes->batches * sizes->rows * sizes->columns / tiling.tile.columns;
        int64_t rounds = divide_up(sizes->depth, WORKGROUP_THREADS);
        tiling.splits = (int)larger(
            divide_up(rounds, profile->depthwise_most_rounds),
            smaller(rounds / profile->depthwise_fewest_rounds,
                    contraction->limits->cores * profile->depthwise_workgroups / planes));
    }
    return tiling;
}

/* ---- The search among tiles */

struct search {
    struct contraction contraction;
    capability_set allowed;
    int splits; /* or 0, if the search is to choose them */
    struct tiling best;
    double least_cycles;
};

/* Shares a tile among the subgroups, as squarely as it can be. The listed depths are for 16 bits.
 */
static bool fit_to_subgroups(const struct contraction *contraction, struct tile_shape *tile) {
    const struct gpu_limits *limits = contraction->limits;
    tile->depth = (int16_t)(tile->depth * 2 / contraction->element_bytes);
    tile->row_blocks = (int16_t)(tile->rows / limits->matrix.rows);
    tile->column_blocks = (int16_t)(tile->columns / limits->matrix.columns);
    for (int subgroups = tile->threads / limits->subgroup; subgroups > 1; subgroups /= 2) {
        int16_t *blocks =
            tile->row_blocks > tile->column_blocks ? &tile->row_blocks : &tile->column_blocks;
        if (*blocks % 2)
            return false;
        *blocks /= 2;
    }
    return tile->depth % limits->matrix.depth == 0;
}

/* The listed tiles are for float32. Along the large factor's memory, they scale with its runs. A
 * weighted tile may come from the other layout's list, and have no whole run for each thread. */
static bool fit_to_rows(const struct contraction *contraction, int64_t rows,
                        struct tile_shape *tile) {
    int16_t *along = contraction->runs_along_depth ? &tile->depth : &tile->columns;
    *along = (int16_t)(*along * (int)sizeof(float) / contraction->element_bytes);
    tile->rows = (int16_t)smaller(1 << log2_up(rows), tile->rows);
    tile->row_blocks = (int16_t)smaller(tile->rows, contraction->runs_along_depth ? 4 : 2);
    int run = RUN_BYTES / contraction->element_bytes;
    return *along % run == 0 && tile->columns * tile->depth / run >= tile->threads;
}

/* Shares the terms among the threads, or the subgroups, that have the same columns. */
static bool fit_to_bundles(const struct contraction *contraction, struct tiling *tiling) {
    const struct gpu_limits *limits = contraction->limits;
    struct tile_shape *tile = &tiling->tile;
    tile->rows = (int16_t)smaller(1 << log2_up(tiling->sizes.rows), tile->rows);
    tile->row_blocks = (int16_t)smaller(tile->rows, 2);
    int teams = tile->columns / tile->column_blocks, terms = LONG_BUNDLE;
    if (tiling->method == BY_BUNDLE_UNITS) {
        tile->rows = (int16_t)larger(tile->rows, 8);
        tile->row_blocks = (int16_t)divide_up(tile->rows, limits->matrix.columns);
        teams = teams / limits->matrix.rows * limits->subgroup;
        terms *= limits->row_lanes;
    }
    tile->depth = (int16_t)(tile->threads / teams * terms);
    return tile->depth > 0 && tiling->sizes.depth % terms == 0;
}

static void consider_splits(struct search *search, struct tiling *tiling, int percent) {
    const struct profile *profile = search->contraction.limits->profile;
    int64_t depth = tiling->sizes.depth;
    int64_t splits = search->splits
                         ? search->splits
                         : divide_up(depth, (int64_t)MAX_ROUNDS * larger(tiling->tile.depth, 4));
    for (double earlier = INFINITY;; splits += divide_up(splits, 3)) {
        tiling->splits = (int)splits;
        double cycles = estimate_cycles(&search->contraction, tiling) *
                        (percent <= FAVOURED ? 1e-9 : (double)percent / UNWEIGHTED);
        if (cycles < search->least_cycles) {
            search->least_cycles = cycles;
            search->best = *tiling;
        }
        earlier = fmin(earlier, cycles);
        if (search->splits || 2 * splits * profile->shortest_split > depth || cycles > 2 * earlier)
            return;
    }
}

static void consider(struct search *search, enum method method, const struct tile_shape *listed) {
    struct contraction *contraction = &search->contraction;
    struct tiling tiling = start_tiling(contraction, method);
    struct candidates candidates;
    list_candidates(contraction->limits->profile, contraction->operation, method, listed,
                    &candidates);
    for (int i = 0; i < candidates.count; i++) {
        int percent = candidates.items[i].percent;
        tiling.tile = tiling.listed = candidates.items[i].form.tile;
        if (method == BY_MATRIX_UNITS && !fit_to_subgroups(contraction, &tiling.tile))
            continue;
        if (takes_long_bundles(method) && !fit_to_bundles(contraction, &tiling))
            continue;
        if (method == BY_VECTORS && !fit_to_rows(contraction, tiling.sizes.rows, &tiling.tile))
            continue;
        if (method == BY_DOTS) /* a pair takes the room of one float32 */
            tiling.tile.depth *= 2;
        count_residents(contraction, percent != UNWEIGHTED && percent != FORCED, &tiling);
        if (tiling.residents)
            consider_splits(search, &tiling, percent);
    }
}

/* Considers the ways that stage tiles of both factors, and returns whether that included ordinary
 * arithmetic. Nothing else can match matrix units in 16 bits, unless none of their tiles will do.
 */
static bool consider_staging(struct search *search, bool suits_units) {
    const struct profile *profile = search->contraction.limits->profile;
    ag_dtype dtype = search->contraction.operation->dtype;
    if (suits_units && search->allowed & dtypes[dtype].matrix_units) {
        consider(search, BY_MATRIX_UNITS, profile->matrix_unit_tiles);
        if (dtype != AG_FLOAT32 && search->best.residents)
            return false;
    }
    if (dtype == AG_FLOAT16 && search->allowed & CAN(FLOAT16_DOTS))
        consider(search, BY_DOTS, profile->baseline_tiles);
    consider(search, BY_BLOCKS,
             dtype == AG_FLOAT64 ? profile->float64_tiles : profile->baseline_tiles);
    return true;
}

/* Returns whether a tile will do. The operator has aligned the rows' first element. */
static bool consider_bundles(struct search *search, struct summation sizes) {
    const struct contraction *contraction = &search->contraction;
    const struct profile *profile = contraction->limits->profile;
    const struct operation *operation = contraction->operation;
    const int64_t *rows = contraction->operands[0]->strides;
    if (!reads_packed(operation->primitive) || operation->run % LONG_BUNDLE != 0 ||
        contraction->operands[1]->strides[2] != 1 || rows[3] != 1 ||
        (sizes.rows > 1 && rows[2] * contraction->element_bytes % RUN_BYTES != 0))
        return false;
    if (search->allowed & CAN(FACTOR_ITEMS) &&
        search->allowed & dtypes[operation->dtype].matrix_units &&
        sizes.rows >= profile->bundle_unit_fewest_rows && sizes.rows <= profile->bundle_unit_rows)
        consider(search, BY_BUNDLE_UNITS, profile->bundle_unit_tiles);
    if (!search->best.residents && sizes.rows <= profile->bundle_rows)
        consider(search, BY_BUNDLES, profile->bundle_tiles);
    return search->best.residents;
}

static void search_matmul(struct search *search) {
    struct contraction *contraction = &search->contraction;
    const struct profile *profile = contraction->limits->profile;
    struct summation sizes = contraction_summation(contraction->operation, contraction->operands[0],
                                                   contraction->operands[2]);
    if (consider_bundles(search, sizes))
        return;
    int64_t shorter = smaller(sizes.rows, sizes.columns);
    if (shorter <= profile->vector_rows && sizes.depth >= profile->vector_from_depth) {
        int factor = sizes.columns >= sizes.rows;
        contraction->runs_along_depth =
            matrix_runs_along_depth(contraction->operands[factor], factor);
        consider(search, BY_VECTORS,
                 contraction->runs_along_depth ? profile->vector_tiles
                                               : profile->crosswise_vector_tiles);
        if (shorter < profile->matrix_unit_rows && search->best.residents)
            return;
    }
    consider_staging(search, shorter >= profile->matrix_unit_rows);
    if (sizes.depth <= profile->element_depth && !reads_packed(contraction->operation->primitive) &&
        (sizes.batches > 1 || shorter < profile->matrix_unit_rows))
        consider(search, BY_ELEMENTS,
                 (struct tile_shape[]){{1, WORKGROUP_THREADS, 1, WORKGROUP_THREADS}, {0}});
}

/* Matrix units pay only where both factors can be loaded in whole runs. The operators see to that
 * for the weight and the gradient wherever they can for the input. */
static bool conv_suits_matrix_units(const struct contraction *contraction) {
    const struct layout *images = contraction->operands[1];
    int run = RUN_BYTES / contraction->element_bytes;
    return images->strides[VOLUME_CHANNEL] == 1 ? has_channels_in_runs(contraction)
                                                : is_pointwise(&contraction->operation->window) &&
                                                      has_runs_of_positions(images, run);
}

static void search_conv(struct search *search) {
    const struct profile *profile = search->contraction.limits->profile;
    const struct window *window = &search->contraction.operation->window;
    if (consider_staging(search, conv_suits_matrix_units(&search->contraction)) &&
        search->contraction.element_bytes != sizeof(double) && window->size[WINDOW_X] == 3 &&
        window->stride[WINDOW_X] == 1 && window->dilation[WINDOW_X] == 1)
        consider(search, BY_WINOGRAD, profile->winograd_tiles);
}

static struct tiling choose(const struct gpu_limits *limits, capability_set allowed,
                            const struct operation *operation, const struct layout *const *operands,
                            int splits) {
    struct search search = {{limits, operation, operands, dtypes[operation->dtype].size},
                            allowed,
                            splits,
                            .least_cycles = INFINITY};
    bool may_be_depthwise = operation->groups > 1 && operation->dtype != AG_FLOAT64;
    if (may_be_depthwise && suits_channels(&search.contraction))
        return tile_by_channels(&search.contraction);
    if (may_be_depthwise && suits_planes(&search.contraction))
        return tile_by_planes(&search.contraction);
    (kind_of(operation->primitive) == KIND_CONV ? search_conv : search_matmul)(&search);
    if (!search.best.residents) { /* no listed tile is within the budgets */
        search.best = start_tiling(&search.contraction, BY_BLOCKS);
        search.best.tile = search.best.listed = (struct tile_shape){16, 16, 16, 64, 1, 1};
        search.best.splits =
            (int)divide_up(search.best.sizes.depth, (int64_t)MAX_ROUNDS * search.best.tile.depth);
    }
    return search.best;
}

bool needs_no_splits(const struct gpu_limits *limits, const struct operation *operation,
                     const struct layout *const *operands) {
    const struct profile *profile = limits->profile;
    struct summation sizes = contraction_summation(operation, operands[0], operands[2]);
    bool is_thin = kind_of(operation->primitive) == KIND_MATMUL &&
                   smaller(sizes.rows, sizes.columns) < profile->matrix_unit_rows;
    bool is_busy =
        layout_count(operands[2]) >= (int64_t)limits->cores * profile->unsplit_core_results;
    return sizes.depth < (is_thin   ? profile->vector_split_from_depth
                          : is_busy ? MAX_ROUNDS * 4
                                    : profile->split_from_depth);
}

int splits_of_contraction(const struct gpu_limits *limits, capability_set allowed,
                          const struct operation *operation, const struct layout *const *operands) {
    return choose(limits, allowed, operation, operands, 0).splits;
}

struct tiling tile_contraction(const struct gpu_limits *limits, capability_set allowed,
                               const struct operation *operation,
                               const struct layout *const *operands) {
    struct tiling tiling = choose(limits, allowed, operation, operands, operation->splits);
    tiling.splits = operation->splits;
    return tiling;
}
