/* Chooses attention's method, tile and splits. The keys grow by one with each generated token, so
 * their number decides only the splits, and never the kernel. */
#include "kernels/tiling.h"

#include "base/arithmetic.h"
#include "ir/attention.h"

enum { WORD_BYTES = 4, TEAM = 8, SLICE = 32 /* as in templates/attention_blocks.kernel */ };

struct attention_shape {
    bool backward, owns_keys;
    int head_width, value_width;
};

/* The widths of the sums that each own row keeps. */
static int summed_width(const struct attention_shape *shape, int multiple) {
    return (
        int)((shape->backward ? round_up(shape->head_width, multiple) : 0) +
             (!shape->backward || shape->owns_keys ? round_up(shape->value_width, multiple) : 0));
}

static bool fit_to_units(const struct gpu_limits *limits, const struct attention_shape *shape,
                         struct tile_shape *tile) {
    int side = limits->matrix_side, rows = 16 * tile->row_blocks,
        at_once = 16 * tile->column_blocks;
    int head = (int)round_up(shape->head_width, side),
        value = (int)round_up(shape->value_width, side);
    tile->rows = (int16_t)(tile->threads / limits->subgroup * rows);
    tile->row_blocks = (int16_t)(rows / side);
    tile->column_blocks = (int16_t)(at_once / side);
    /* Two stages, whose lines have padding, a spare octet and a query's row statistics. */
    int shared = 2 * tile->columns * (2 * (head + value) + 3 * RUN_BYTES);
    int words = summed_width(shape, side) + (head + (shape->backward ? value : 0)) / 2 +
                at_once * (1 + shape->backward);
    int registers =
        rows * words / limits->subgroup + tile->columns * (head + value) / 2 / tile->threads;
    return shared <= shared_budget(limits) &&
           registers + limits->profile->attention_working_registers <= limits->profile->registers;
}

static bool fit_to_blocks(const struct gpu_limits *limits, const struct attention_shape *shape,
                          struct tile_shape *tile) {
    tile->rows = (int16_t)(tile->threads / TEAM * tile->row_blocks);
    int shared = (tile->rows * (tile->columns + 4) + tile->columns * (SLICE + 4)) * WORD_BYTES;
    int registers = tile->row_blocks *
                    (summed_width(shape, SLICE) + tile->columns * (1 + shape->backward)) / TEAM;
    return shared <= shared_budget(limits) &&
           registers + 2 * limits->profile->attention_working_registers <=
               limits->profile->registers;
}

/* The first listed tile that fits the budgets and is not too large for the rows. Failing that, the
 * last that fits, or one so small that it must. */
static struct tile_shape first_fitting(const struct gpu_limits *limits,
                                       const struct attention_shape *shape,
                                       const struct tiling *tiling,
                                       const struct tile_shape *listed) {
    bool on_units = tiling->method == BY_MATRIX_UNITS;
    bool (*fit)(const struct gpu_limits *, const struct attention_shape *, struct tile_shape *) =
        on_units ? fit_to_units : fit_to_blocks;
    struct tile_shape chosen =
        on_units ? (struct tile_shape){0, 16, 0, 128, 1, 1} : (struct tile_shape){0, 32, 0, 256, 1};
    fit(limits, shape, &chosen);
    for (; listed->threads; listed++) {
        struct tile_shape tile = *listed;
        if (!fit(limits, shape, &tile))
            continue;
        chosen = tile;
        if (tile.rows <= limits->profile->attention_small_tile_rows ||
            (tile.rows < 2 * tiling->sizes.rows &&
             tiling->sizes.batches * divide_up(tiling->sizes.rows, tile.rows) >= limits->cores))
            break;
    }
    return chosen;
}

static int splits_of(const struct gpu_limits *limits, const struct tiling *tiling) {
    const struct profile *profile = limits->profile;
    int64_t workgroups = tiling->sizes.batches * divide_up(tiling->sizes.rows, tiling->tile.rows);
    int64_t splits =
        smaller((int64_t)limits->cores * profile->attention_split_workgroups / workgroups,
                tiling->sizes.columns / profile->attention_shortest_split);
    /* Powers of two change seldom as the keys grow, so few plans differ. */
    return splits < profile->attention_fewest_splits ? 1 : 1 << (log2_up(splits + 1) - 1);
}

struct tiling tile_attention(const struct gpu_limits *limits, capability_set allowed,
                             const struct operation *operation,
                             const struct layout *const *operands) {
    const struct profile *profile = limits->profile;
    const capability_set needed = CAN(TILE_ITEMS) | CAN(SUBGROUPS);
    struct attention_shape shape = {operation->primitive != PRIMITIVE_ATTENTION,
                                    operation->primitive == PRIMITIVE_ATTENTION_KEY_GRADIENTS,
                                    (int)operands[QUERY]->sizes[3], (int)operands[VALUE]->sizes[3]};
    struct tiling tiling = {.sizes =
                                attention_summation(operation, operands[QUERY], operands[VALUE]),
                            .splits = 1,
                            .residents = 1};
    /* Even the smallest tile on matrix units stages 16 keys and values twice. */
    int least_shared =
        64 * (int)(round_up(shape.head_width, 16) + round_up(shape.value_width, 16) + 24);
    bool has_units = allowed & dtypes[operation->dtype].matrix_units &&
                     (allowed & needed) == needed && least_shared <= shared_budget(limits);
    if (!shape.backward && tiling.sizes.rows <= (has_units ? profile->attention_unit_rows - 1
                                                           : profile->attention_few_queries)) {
        tiling.method = BY_VECTORS;
        tiling.tile = profile->attention_row_tiles[0];
        tiling.tile.rows = (int16_t)smaller(1 << log2_up(tiling.sizes.rows), tiling.tile.rows);
    } else {
        tiling.method = has_units ? BY_MATRIX_UNITS : BY_BLOCKS;
        tiling.tile = first_fitting(limits, &shape, &tiling,
                                    !has_units        ? profile->attention_tiles
                                    : shape.owns_keys ? profile->attention_key_unit_tiles
                                    : shape.backward  ? profile->attention_query_unit_tiles
                                                      : profile->attention_unit_tiles);
    }
    if (!shape.backward)
        tiling.splits = splits_of(limits, &tiling);
    return tiling;
}
