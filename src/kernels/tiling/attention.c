/* Chooses attention's method, tile and splits. The keys grow by one with each generated token, so
 * their number decides only the splits, and never the kernel. */
#include "kernels/tiling/candidates.h"

#include "base/arithmetic.h"
#include "ir/attention.h"

enum { WORD_BYTES = 4, TEAM = 8, SLICE = 32 /* as in templates/attention_blocks.kernel */ };

struct attention_shape {
    bool backward, owns_keys;
    int head_width, value_width, element_bytes;
    int spills; /* registers beyond the budget that a tile on matrix units may take */
};

/* The widths of the sums that each own row keeps. */
static int summed_width(const struct attention_shape *shape, int multiple) {
    return (
        int)((shape->backward ? round_up(shape->head_width, multiple) : 0) +
             (!shape->backward || shape->owns_keys ? round_up(shape->value_width, multiple) : 0));
}

/* Two stages, whose lines have padding, a spare run and a query's row statistics. */
static int staged_bytes(const struct attention_shape *shape, int side, int lines) {
    int64_t width = round_up(shape->head_width, side) + round_up(shape->value_width, side);
    return 2 * lines * ((int)width * shape->element_bytes + 3 * RUN_BYTES);
}

static bool fit_to_units(const struct gpu_limits *limits, const struct attention_shape *shape,
                         struct tile_shape *tile) {
    int side = limits->matrix.rows, rows = side * tile->row_blocks,
        at_once = side * tile->column_blocks, packed = WORD_BYTES / shape->element_bytes;
    int head = (int)round_up(shape->head_width, side),
        value = (int)round_up(shape->value_width, side);
    tile->rows = (int16_t)(tile->threads / limits->subgroup * rows);
    int words = summed_width(shape, side) +
                (head + (shape->backward ? value : 0)) * limits->profile->tile_copies / packed +
                at_once * (1 + shape->backward);
    int registers =
        rows * words / limits->subgroup + tile->columns * (head + value) / packed / tile->threads;
    return tile->columns % at_once == 0 &&
           staged_bytes(shape, side, tile->columns) <= shared_budget(limits) &&
           registers + limits->profile->attention_unit_working_registers <=
               limits->profile->registers + shape->spills;
}

static bool fit_to_blocks(const struct gpu_limits *limits, const struct attention_shape *shape,
                          struct tile_shape *tile) {
    tile->rows = (int16_t)(tile->threads / TEAM * tile->row_blocks);
    int shared = (tile->rows * (tile->columns + 4) + tile->columns * (SLICE + 4)) * WORD_BYTES;
    int registers = tile->row_blocks *
                    (summed_width(shape, SLICE) + tile->columns * (1 + shape->backward)) / TEAM;
    return shared <= shared_budget(limits) &&
           registers + (shape->owns_keys ? limits->profile->attention_key_working_registers
                                         : limits->profile->attention_working_registers) <=
               limits->profile->registers;
}

struct search {
    const struct gpu_limits *limits;
    const struct operation *operation;
    struct attention_shape shape;
    struct tiling tiling;
};

/* Takes the first candidate that fits the budgets and is not too large for the rows, or failing
 * that the last that fits. False if none does. */
static bool take_first_fitting(struct search *search, enum method method,
                               const struct tile_shape *listed) {
    const struct gpu_limits *limits = search->limits;
    struct tiling *tiling = &search->tiling;
    struct candidates candidates;
    list_candidates(limits->profile, search->operation, method, listed, &candidates);
    for (int i = 0; i < candidates.count; i++) {
        struct tile_shape tile = candidates.items[i].form.tile;
        if (method == BY_VECTORS)
            tile.rows = (int16_t)smaller(1 << log2_up(tiling->sizes.rows), tile.rows);
        else if (!(method == BY_BLOCKS ? fit_to_blocks : fit_to_units)(limits, &search->shape,
                                                                       &tile))
            continue;
        tiling->method = method;
        tiling->listed = candidates.items[i].form.tile;
        tiling->tile = tile;
        if (candidates.items[i].percent <= FAVOURED ||
            tile.rows <= limits->profile->attention_small_tile_rows ||
            (tile.rows < 2 * tiling->sizes.rows &&
             tiling->sizes.batches * divide_up(tiling->sizes.rows, tile.rows) >= limits->cores))
            break;
    }
    return tiling->tile.threads != 0;
}

static bool take_unit_tile(struct search *search) {
    static const struct tile_shape smallest[] = {{0, 16, 0, 128, 1, 1}, {0}};
    const struct profile *profile = search->limits->profile;
    if (take_first_fitting(search, BY_MATRIX_UNITS,
                           search->shape.owns_keys  ? profile->attention_key_unit_tiles
                           : search->shape.backward ? profile->attention_query_unit_tiles
                                                    : profile->attention_unit_tiles))
        return true;
    search->shape.spills = profile->attention_unit_spills;
    return take_first_fitting(search, BY_MATRIX_UNITS, smallest);
}

static void take_tile(struct search *search, bool has_units) {
    static const struct tile_shape none[] = {{0}}, smallest = {0, 32, 0, 256, 1};
    const struct profile *profile = search->limits->profile;
    struct tiling *tiling = &search->tiling;
    int few = has_units ? profile->attention_unit_rows - 1 : profile->attention_few_queries;
    if (!search->shape.backward && tiling->sizes.rows <= few &&
        take_first_fitting(search, BY_VECTORS, profile->attention_row_tiles)) {
        /* Narrow keys leave the registers for a second workgroup, to work while the first waits. */
        tiling->residents = WORD_BYTES / search->shape.element_bytes;
        return;
    }
    /* A baseline tile that has a weight was measured to beat the matrix units. */
    if (has_units && (take_first_fitting(search, BY_BLOCKS, none) || take_unit_tile(search)))
        return;
    if (take_first_fitting(search, BY_BLOCKS, profile->attention_tiles))
        return;
    tiling->tile = tiling->listed = smallest; /* it may spill, but any device can run it */
    fit_to_blocks(search->limits, &search->shape, &tiling->tile);
}

static int splits_of(const struct gpu_limits *limits, const struct tiling *tiling) {
    const struct profile *profile = limits->profile;
    int64_t workgroups = tiling->sizes.batches * divide_up(tiling->sizes.rows, tiling->tile.rows);
    int64_t splits =
        smaller((int64_t)limits->cores * profile->attention_split_workgroups / workgroups,
                tiling->sizes.columns / profile->attention_shortest_split);
    /* Powers of two change seldom as the keys grow, so few plans differ. */
    return splits < profile->attention_fewest_splits ? 1 : (1 << log2_up(splits + 1)) / 2;
}

struct tiling tile_attention(const struct gpu_limits *limits, capability_set allowed,
                             const struct operation *operation,
                             const struct layout *const *operands) {
    const capability_set needed = CAN(TILE_ITEMS) | CAN(SUBGROUPS);
    struct search search = {
        limits,
        operation,
        {operation->primitive != PRIMITIVE_ATTENTION,
         operation->primitive == PRIMITIVE_ATTENTION_KEY_GRADIENTS, (int)operands[QUERY]->sizes[3],
         (int)operands[VALUE]->sizes[3], dtypes[operation->dtype].size},
        {.sizes = attention_summation(operation, operands[QUERY], operands[VALUE]),
         .splits = 1,
         .residents = 1}};
    int side = limits->matrix.rows;
    take_tile(&search, allowed & dtypes[operation->dtype].matrix_units &&
                           (allowed & needed) == needed &&
                           !(operation->features & ATTENTION_KEEPS_SCORES) &&
                           staged_bytes(&search.shape, side, side) <= shared_budget(limits));
    if (!search.shape.backward)
        search.tiling.splits = splits_of(limits, &search.tiling);
    return search.tiling;
}
