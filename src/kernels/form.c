#include "kernels/form.h"

#include "base/arithmetic.h"
#include "ir/attention.h"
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

static int choose_width(const struct group *group, const struct gpu_limits *limits) {
    const struct domain *domain = &group->domain;
    int last = domain->rank - 1;
    if (last < 0 || domain->axes[last] != AXIS_COLUMN || domain->sizes[last] % 4 != 0 ||
        (is_pool(group->operation.primitive) && !pools_quads(group, limits)) ||
        kind_of(group->operation.primitive) == KIND_POINT)
        return 1;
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

/* Matrix units take octets, however they are loaded. */
static struct fetch_form fetch_of(const struct form *form, bool vector, bool along_depth) {
    return (struct fetch_form){form->capabilities & MATRIX_UNITS ? 8
                               : vector                          ? 4
                                                                 : 1,
                               vector, along_depth};
}

/* Whether runs along this dimension can be loaded whole. Matrix units may read past its end. */
static bool has_vectors(const struct form *form, const struct layout *layout, int along) {
    int run = fetch_of(form, true, true).run;
    return (layout->sizes[along] % run == 0 || form->capabilities & MATRIX_UNITS) &&
           layout->sizes[along] != 1 && layout_has_aligned_runs(layout, along, run);
}

static struct fetch_form describe_matrix(const struct form *form, const struct layout *matrix,
                                         int depth_dimension) {
    int other = depth_dimension == 2 ? 3 : 2;
    int64_t across = matrix->sizes[other] == 1 ? 0 : matrix->strides[other];
    int64_t down = matrix->sizes[depth_dimension] == 1 ? 0 : matrix->strides[depth_dimension];
    bool along_depth = across == 0 || (down != 0 && down <= across);
    return fetch_of(form, has_vectors(form, matrix, along_depth ? depth_dimension : other),
                    along_depth);
}

static void describe_convolution(const struct group *group, struct form *form) {
    const struct layout *left = &group->anchor_inputs[0], *right = &group->anchor_inputs[1];
    bool of_weights = form->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    int64_t channels = right->sizes[IMAGE_CHANNEL];
    form->channels_last =
        group->operation.groups == 1 && channels > 1 && right->strides[IMAGE_CHANNEL] == 1;
    bool whole_runs = form->channels_last && channels % fetch_of(form, true, true).run == 0;
    bool left_vectors = whole_runs && has_vectors(form, left, IMAGE_CHANNEL);
    form->fetches[0] =
        fetch_of(form, left_vectors, !left_vectors || form->primitive == PRIMITIVE_CONV);
    form->fetches[1] = fetch_of(form, whole_runs && has_vectors(form, right, IMAGE_CHANNEL),
                                form->channels_last != of_weights);
}

/* For templates/vector.kernel and depthwise.kernel, which stage nothing. */
static void lay_out_single_row(const struct group *group, struct form *form) {
    bool of_images =
        form->primitive == PRIMITIVE_CONV || form->primitive == PRIMITIVE_CONV_INPUT_GRADIENT;
    form->fetches[0] = (struct fetch_form){1};
    form->fetches[1].run = 4;
    if (!of_images || group->anchor_result->sizes[IMAGE_X] % 4 != 0)
        form->width = 1;
    form->tile.columns = (int16_t)(form->tile.columns * form->width);
}

static void lay_out_contraction(const struct group *group, const struct gpu_limits *limits,
                                capability_set allowed, struct form *form, struct grid *grid) {
    const struct operation *operation = &group->operation;
    struct summation summation =
        contraction_summation(operation, &group->anchor_inputs[0], group->anchor_result);
    form->capabilities |= matrix_units_for(limits, allowed, operation, &summation);
    form->tile = tile_for(limits, allowed, operation, &summation);
    form->threads = form->tile.threads;
    if (operation->primitive == PRIMITIVE_MATMUL) {
        form->fetches[0] = describe_matrix(form, &group->anchor_inputs[0], 3);
        form->fetches[1] = describe_matrix(form, &group->anchor_inputs[1], 2);
        form->ragged = form->capabilities & MATRIX_UNITS && summation.depth % 8 != 0;
    } else {
        describe_convolution(group, form);
    }
    if (form->tile.rows == 1)
        lay_out_single_row(group, form);
    else if (form->channels_last && form->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT)
        form->width = 1; /* its columns are reordered */
    else if (form->capabilities & MATRIX_UNITS && group->operand_count > 3)
        form->turns = (uint8_t)limits->profile
                          ->epilogue_turns; /* for operands beside the factors and the result */
    grid->batches = summation.batches;
    grid->depth = summation.depth;
    grid->chunk = round_up(divide_up(summation.depth, operation->splits), form->tile.depth);
    grid->row_tiles = divide_up(grid->rows, form->tile.rows);
    grid->column_tiles = divide_up(grid->columns, form->tile.columns);
    grid->workgroups = operation->splits * grid->batches * grid->row_tiles * grid->column_tiles;
}

static void lay_out_attention(const struct group *group, const struct gpu_limits *limits,
                              capability_set allowed, struct form *form, struct grid *grid) {
    const struct operation *operation = &group->operation;
    const struct layout *layouts = group->anchor_inputs;
    struct summation summation = attention_summation(operation, layouts);
    form->features = operation->features;
    form->head_width = (int16_t)layouts[QUERY].sizes[3];
    form->value_width = (int16_t)layouts[VALUE].sizes[3];
    form->tile = attention_tile_for(limits, allowed, operation, &summation, form->head_width,
                                    form->value_width, &form->capabilities);
    form->threads = form->tile.threads;

    struct attention_operands operands =
        attention_operands(operation->primitive, operation->features);
    form->fetches[0].vector = true;
    for (int i = 0; i < group->operand_count; i++)
        if (i <= VALUE || i == operands.gradient || i >= operands.result)
            form->fetches[0].vector &= has_vectors(form, &layouts[i], 3) &&
                                       layouts[i].sizes[3] % fetch_of(form, true, true).run == 0;
    grid->batches = summation.batches;
    grid->chunk = layouts[QUERY].sizes[1] / layouts[KEY].sizes[1];
    grid->row_tiles = divide_up(summation.rows, form->tile.rows);
    grid->workgroups = grid->batches * grid->row_tiles;
}

/* More turns hide more of memory's latency, but cost registers and compiling. */
static int turns_for(const struct group *group, const struct gpu_limits *limits, int most) {
    if (!is_large(group, limits))
        return 1;
    return group->operand_count > limits->profile->heavy_operands ||
                   group->instruction_count > limits->profile->heavy_instructions
               ? most / 2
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

static bool is_crossed(const struct group *group, const struct gpu_limits *limits) {
    int last = group->domain.rank - 1;
    if (group->operation.primitive != PRIMITIVE_MAP || last < 1 ||
        group->domain.sizes[last - 1] < limits->profile->crossed_lines)
        return false;
    for (int i = 0; i < group->operand_count; i++) {
        const struct operand *operand = &group->operands[i];
        if (operand->slot != NO_SLOT && operand->strides[last - 1] == 1 &&
            operand->strides[last] > 1)
            return true;
    }
    return false;
}

/* A thread to each WIDTH points. */
static void lay_out_points(const struct group *group, const struct gpu_limits *limits,
                           struct form *form, struct grid *grid) {
    enum { PATCH_LINES = 32 }; /* as in templates/map.kernel */
    form->crossed = is_crossed(group, limits);
    if (form->primitive == PRIMITIVE_MAP)
        form->turns = (uint8_t)turns_for(group, limits,
                                         form->width == 1 ? limits->profile->map_turns
                                                          : limits->profile->vector_map_turns);
    grid->workgroups =
        divide_up(grid->rows * grid->columns / form->width, WORKGROUP_THREADS * form->turns);
    if (!form->crossed)
        return;
    int64_t length = group->domain.sizes[group->domain.rank - 1];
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
    for (int number = 0; number < group->instruction_count; number++) {
        const struct instruction *instruction = &group->instructions[number];
        if (instruction->type == TYPE_F64)
            wanted |= CAN(FLOAT64);
        wanted |= conversion_behind(instruction->function);
    }
    return wanted & (allowed | CAN(FLOAT64));
}

void form_choose(const struct group *group, const struct gpu_limits *limits, capability_set allowed,
                 struct form *form, struct grid *grid) {
    memset(form, 0, offsetof(struct form, instructions)); /* padding is part of the key */
    form->primitive = group->operation.primitive;
    form->dtype = group->operation.dtype;
    form->capabilities = choose_capabilities(group, allowed);
    form->width = (uint8_t)choose_width(group, limits);
    form->turns = 1;
    form->threads = WORKGROUP_THREADS;
    form->down_columns = group->down_columns;
    form->exclude_padding = is_pool(form->primitive) && group->operation.exclude_padding;
    form->window = group->operation.window;
    form->rank = group->domain.rank;
    memcpy(form->axes, group->domain.axes, (size_t)form->rank);
    form->operand_count = group->operand_count;
    form->scalar_count = group->scalar_count;
    form->instruction_count = group->instruction_count;
    form->pass_count = group->pass_count;
    memcpy(form->instructions, group->instructions,
           (size_t)group->instruction_count * sizeof(struct instruction));

    *grid = (struct grid){.chunk = group->operation.run,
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
        lay_out_attention(group, limits, allowed, form, grid);
        break;
    case KIND_MATMUL:
    case KIND_CONV:
        lay_out_contraction(group, limits, allowed, form, grid);
        break;
    }
    describe_operands(group, form);
    form->wide = largest_index(group, grid) > limits->narrow_index_limit;
    if (group->multi_tensor && !is_large(group, limits) &&
        2 * parameters_bytes(form) <= MULTI_TENSOR_BYTES)
        form->capabilities |= allowed & CAN(MULTI_TENSOR);
}
