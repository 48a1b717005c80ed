#include "kernels/form.h"

#include "base/arithmetic.h"
#include "ir/attention.h"
#include "ir/routine.h"
#include "kernels/contraction_form.h"
#include "kernels/parameters.h"

#include <string.h>

static bool is_vector(const struct group *group, const struct operand *operand) {
    int rank = group->domain.rank;
    return operand->slot != NO_SLOT && !operand->indexed_extent &&
           is_aligned_run(operand->offset, operand->strides, rank, rank - 1, 4);
}

static bool is_large(const struct group *group, const struct gpu_limits *limits) {
    return domain_points(&group->domain) >= limits->cores * (int64_t)limits->profile->busy_points;
}

/* Whether a thread pools four columns. They share loads where windows are small, but take four
 * times as long as one. */
static bool pools_quads(const struct group *group, const struct gpu_limits *limits) {
    const int32_t *size = group->operation.window.size;
    return is_large(group, limits) &&
           (int64_t)size[0] * size[1] <= limits->profile->vector_pool_taps &&
           group->anchor_result->sizes[IMAGE_X] % 4 == 0;
}

static bool sums_quads(const struct group *group, const struct gpu_limits *limits) {
    return group->operation.primitive == PRIMITIVE_SUM_SEGMENTS && is_large(group, limits) &&
           layout_has_aligned_runs(&group->anchor_inputs[SEGMENT_TERMS], 3, 4);
}

static int choose_width(const struct group *group, const struct gpu_limits *limits) {
    const struct domain *domain = &group->domain;
    int last = domain->rank - 1;
    if (last < 0 || domain->axes[last] != AXIS_COLUMN || domain->sizes[last] % 4 != 0 ||
        (is_pool(group->operation.primitive) && !pools_quads(group, limits)) ||
        (kind_of(group->operation.primitive) == KIND_POINT &&
         !reads_packed(group->operation.primitive) && !sums_quads(group, limits)))
        return 1;
    if (group->operation.primitive == PRIMITIVE_SUM_SEGMENTS)
        return 4;
    for (int i = 0; i < group->operand_count; i++)
        if (is_vector(group, &group->operands[i]))
            return 4;
    return 1;
}

static void describe_operands(const struct group *group, struct form *form) {
    for (int i = 0; i < group->operand_count; i++) {
        const struct operand *operand = &group->operands[i];
        struct operand_form *described = &form->operands[i];
        described->dtype = operand->dtype;
        described->vector = form->width == 4 && is_vector(group, operand);
        uint32_t bit = 1;
        for (int d = 0; d < group->domain.rank; d++, bit <<= 1) {
            described->zero |= operand->strides[d] == 0 ? bit : 0;
            described->unit |= operand->strides[d] == 1 ? bit : 0;
        }
    }
}

static void lay_out_attention(const struct group *group, const struct tiling *tiling,
                              struct form *form, struct grid *grid) {
    const struct operation *operation = &group->operation;
    const struct layout *layouts = group->anchor_inputs;
    form->features = operation->features;
    form->head_width = (int16_t)layouts[QUERY].sizes[3];
    form->value_width = (int16_t)layouts[VALUE].sizes[3];
    if (form->method == BY_MATRIX_UNITS)
        form->capabilities |= dtypes[form->dtype].matrix_units | CAN(TILE_ITEMS) | CAN(SUBGROUPS);

    struct attention_operands operands =
        attention_operands(operation->primitive, operation->features);
    int run = form->method == BY_BLOCKS ? 4 : RUN_BYTES / dtypes[form->dtype].size;
    form->fetches[0].vector = true;
    for (int i = 0; i < group->operand_count; i++)
        if (i <= VALUE || i == operands.gradient || i == operands.result ||
            (i == operands.result + 1 && !(operation->features & ATTENTION_MAY_SPLIT)))
            form->fetches[0].vector &=
                layouts[i].sizes[3] % run == 0 && layout_has_aligned_runs(&layouts[i], 3, run);
    grid->batches = tiling->sizes.batches;
    grid->chunk = layouts[QUERY].sizes[1] / layouts[KEY].sizes[1];
    grid->row_tiles = divide_up(tiling->sizes.rows, larger(form->tile.rows, 1));
    grid->workgroups = grid->splits * grid->batches * grid->row_tiles;
    if (grid->splits > 1)
        grid->joining_workgroups =
            divide_up(layout_count(&layouts[operands.result]), form->threads);
}

static void lay_out_routine(const struct operation *operation, struct form *form,
                            struct grid *grid) {
    form->team = (int16_t)operation->settings[ROUTINE_TEAM];
    form->size = (int16_t)operation->settings[ROUTINE_SIZE];
    form->threads = (int16_t)larger(form->team, SMALL_TEAM);
    grid->workgroups = divide_up(operation->run * form->team, form->threads);
    grid->depth = (uint32_t)operation->settings[ROUTINE_FIRST];
    grid->splits = (uint32_t)operation->settings[ROUTINE_SECOND];
}

/* More turns hide more of memory's latency, but cost registers and compiling. */
static int turns_for(const struct group *group, const struct gpu_limits *limits, int most) {
    if (!is_large(group, limits))
        return 1;
    return group->operand_count > limits->profile->heavy_operands ||
                   group->instruction_count > limits->profile->heavy_instructions
               ? (int)divide_up(most, 2)
               : most;
}

static void lay_out_reduction(const struct group *group, const struct gpu_limits *limits,
                              struct form *form, struct grid *grid) {
    grid->chunk = round_up(divide_up(grid->columns, group->operation.splits), 4);
    grid->lane_shift = lane_shift_for(limits, grid->rows, grid->chunk, group->down_columns);
    grid->row_tiles = divide_up(grid->rows, WORKGROUP_THREADS >> grid->lane_shift);
    grid->workgroups = group->operation.splits * grid->row_tiles;

    const int most = limits->profile->reduction_quads;
    bool is_short = group->instruction_count <= limits->profile->short_program || form->width == 1;
    int quads = turns_for(group, limits, is_short ? most : most / 2);
    int64_t needed = divide_up(grid->chunk, (int64_t)4 << grid->lane_shift);
    form->span = grid->columns % 4 == 0 ? 4 : 1;
    form->resident = needed <= (is_large(group, limits) && group->pass_count > 1 ? most : quads);
    form->turns = (uint8_t)((form->resident ? needed : quads) * 4 / form->width);
    if (form->resident && group->operation.splits == 1)
        form->sure_turns = (uint8_t)((needed - 1) * 4 / form->width);
}

/* Where an operand is contiguous along another dimension than the last, the points from one of its
 * elements to the next; see templates/map.kernel. Otherwise 0. */
static int64_t crossed_line_length(const struct group *group, const struct gpu_limits *limits) {
    int last = group->domain.rank - 1;
    int64_t length = 1;
    for (int d = last - 1; d >= 0 && group->operation.primitive == PRIMITIVE_MAP; d--) {
        length *= group->domain.sizes[d + 1];
        for (int i = 0; i < group->operand_count; i++) {
            const struct operand *operand = &group->operands[i];
            if (operand->slot != NO_SLOT && operand->strides[d] == 1 &&
                operand->strides[last] > 1 &&
                group->domain.sizes[d] >= limits->profile->crossed_lines)
                return length;
        }
    }
    return 0;
}

/* A thread to each WIDTH points. */
static void lay_out_points(const struct group *group, const struct gpu_limits *limits,
                           struct form *form, struct grid *grid) {
    enum { PATCH_LINES = 32 }; /* as in templates/map.kernel */
    int64_t length = crossed_line_length(group, limits);
    form->crossed = length > 0;
    if (form->primitive == PRIMITIVE_MAP)
        form->turns = (uint8_t)turns_for(group, limits,
                                         form->width == 1 ? limits->profile->map_turns
                                                          : limits->profile->vector_map_turns);
    grid->workgroups =
        divide_up(grid->rows * grid->columns / form->width, WORKGROUP_THREADS * form->turns);
    if (!form->crossed)
        return;
    grid->chunk = length;
    grid->depth = grid->columns / length;
    /* No turn reaches further than the map again, so its index cannot wrap around. */
    while (form->turns > 1 && form->turns * PATCH_LINES > grid->depth)
        form->turns /= 2;
    grid->column_tiles = divide_up(length / form->width, WORKGROUP_THREADS / PATCH_LINES);
    grid->workgroups = divide_up(grid->depth, PATCH_LINES * form->turns) * grid->column_tiles;
}

static int64_t largest_index(const struct group *group, const struct grid *grid) {
    /* A reduction's splits share its points, but each of a contraction's has its own. */
    int64_t splits = group->operation.splits, points = grid->rows * grid->columns * grid->batches;
    int64_t largest = larger(is_contraction(group->operation.primitive) ? points * splits : points,
                             grid->chunk * splits);
    largest = larger(largest, grid->workgroups);
    for (int i = 0; i < group->operand_count; i++)
        largest =
            larger(largest, larger(operand_span(group, i), group->operands[i].indexed_extent));
    return largest;
}

/* The capability that speeds a function up, if the function converts a narrow float. */
static capability_set conversion_behind(enum function function) {
    for (const struct dtype_row *row = dtypes; row < dtypes + DTYPE_COUNT; row++)
        if (row->conversion &&
            (function == row->rounding || function == row->encoder || function == row->decoder))
            return row->conversion;
    return 0;
}

/* The capabilities that the program and the loads call for. */
static capability_set choose_capabilities(const struct group *group, capability_set allowed) {
    capability_set wanted = CAN(INT64) | CAN(DIVISION);
    if (group->operation.primitive == PRIMITIVE_REDUCE)
        wanted |= CAN(SUBGROUPS);
    if (group->layout_count)
        wanted |= dtypes[group->operation.dtype].conversion;
    if (is_routine(group->operation.primitive) && group->operation.dtype == AG_FLOAT64)
        wanted |= CAN(FLOAT64);
    if (reads_packed(group->operation.primitive))
        wanted |= dtypes[AG_FLOAT16].conversion;
    for (int number = 0; number < group->instruction_count; number++) {
        const struct instruction *instruction = &group->instructions[number];
        if (instruction->type == TYPE_F64)
            wanted |= CAN(FLOAT64);
        wanted |= conversion_behind(instruction->function);
    }
    return wanted & (allowed | CAN(FLOAT64));
}

static struct tiling tiling_of(const struct group *group, const struct gpu_limits *limits,
                               capability_set allowed) {
    const struct operation *operation = &group->operation;
    const struct layout *layouts = group->anchor_inputs;
    if (is_contraction(operation->primitive))
        return tile_contraction(
            limits, allowed, operation,
            (const struct layout *[]){&layouts[0], &layouts[1], group->anchor_result});
    if (is_attention(operation->primitive))
        return tile_attention(
            limits, allowed, operation,
            (const struct layout *[]){&layouts[QUERY], &layouts[KEY], &layouts[VALUE]});
    return (struct tiling){.tile.threads = WORKGROUP_THREADS, .residents = 2};
}

/* Kernels address a packed weight by its elements, and only the decoder knows of its bytes. */
static void count_unpacked(struct arranged_group *arranged) {
    struct group *group = &arranged->group;
    memcpy(arranged->layouts, group->anchor_inputs,
           (size_t)group->layout_count * sizeof *arranged->layouts);
    struct layout *weight = &arranged->layouts[packed_operand(group->operation.primitive)];
    *weight = unpacked_layout(group->operation.format, weight);
    group->anchor_inputs = arranged->layouts;
}

static void describe_operation(const struct group *group, struct form *form) {
    form->primitive = group->operation.primitive;
    form->dtype = group->operation.dtype;
    if (reads_packed(form->primitive)) {
        form->format = group->operation.format;
        form->scale_operands =
            (uint8_t)(group->layout_count - packed_operand(form->primitive) - WEIGHT_SCALES);
    }
    form->exclude_padding = is_pool(form->primitive) && group->operation.exclude_padding;
    if (is_routine(form->primitive) || form->primitive == PRIMITIVE_SUM_SEGMENTS) {
        form->function = group->operation.function;
        form->features = group->operation.features;
        form->input_count = group->operation.input_count;
    } else {
        form->window = group->operation.window;
    }
}

void form_choose(const struct group *group, const struct gpu_limits *limits, capability_set allowed,
                 struct arranged_group *arranged, struct form *form, struct grid *grid) {
    arranged->group = *group;
    if (reads_packed(group->operation.primitive))
        count_unpacked(arranged);
    struct tiling tiling = tiling_of(&arranged->group, limits, allowed);
    arranged->name = name_form(&group->operation, tiling.method, tiling.listed);
    if (tiling.swapped && kind_of(group->operation.primitive) == KIND_CONV)
        swap_domain(&arranged->group, arranged->operands);
    group = &arranged->group;

    memset(form, 0, offsetof(struct form, instructions)); /* padding is part of the key */
    form->method = tiling.method;
    form->tile = tiling.tile;
    /* The compiler is to leave room for so many. More gain only where the waits are for memory. */
    form->residents = (uint8_t)smaller(tiling.residents, takes_long_bundles(tiling.method) ? 4 : 2);
    describe_operation(group, form);
    form->capabilities = choose_capabilities(group, allowed);
    form->width = (uint8_t)choose_width(group, limits);
    form->turns = 1;
    form->threads = tiling.tile.threads;
    form->down_columns = group->down_columns;
    form->rank = group->domain.rank;
    memcpy(form->axes, group->domain.axes, (size_t)form->rank);
    form->operand_count = group->operand_count;
    form->scalar_count = group->scalar_count;
    form->instruction_count = group->instruction_count;
    form->pass_count = group->pass_count;
    memcpy(form->instructions, group->instructions,
           (size_t)group->instruction_count * sizeof(struct instruction));

    *grid = (struct grid){.chunk = group->operation.run,
                          .splits = group->operation.splits,
                          .batches = 1,
                          .rows = domain_count(&group->domain, AXIS_ROW),
                          .columns = domain_count(&group->domain, AXIS_COLUMN),
                          .row_tiles = 1,
                          .column_tiles = 1};
    switch (kind_of(form->primitive)) {
    case KIND_TRANSFER:
        break;
    case KIND_MAP:
    case KIND_POOL:
    case KIND_POINT:
        lay_out_points(group, limits, form, grid);
        break;
    case KIND_REDUCTION:
        lay_out_reduction(group, limits, form, grid);
        break;
    case KIND_ATTENTION:
        lay_out_attention(group, &tiling, form, grid);
        break;
    case KIND_ROUTINE:
        lay_out_routine(&group->operation, form, grid);
        break;
    case KIND_MATMUL:
    case KIND_CONV:
        lay_out_contraction(group, &tiling, limits, form, grid);
        break;
    }
    describe_operands(group, form);
    form->wide = largest_index(group, grid) > limits->narrow_index_limit;
    if (group->multi_tensor && !is_large(group, limits) &&
        2 * parameters_bytes(form) <= MULTI_TENSOR_BYTES)
        form->capabilities |= allowed & CAN(MULTI_TENSOR);
}
