#include "kernels/form.h"

#include "base/arithmetic.h"

#include <string.h>

static bool is_aligned_run(int64_t offset, const int64_t *strides, int rank, int along, int run) {
    bool aligned = strides[along] == 1 && offset % run == 0;
    for (int d = 0; d < rank; d++)
        aligned &= d == along || strides[d] % run == 0;
    return aligned;
}

static bool is_vector(const struct group *group, const struct operand *operand) {
    int rank = group->domain.rank;
    return operand->slot != NO_SLOT && !operand->gather_extent &&
           is_aligned_run(operand->offset, operand->strides, rank, rank - 1, 4);
}

static int choose_width(const struct group *group) {
    const struct domain *domain = &group->domain;
    int last = domain->rank - 1;
    if (last < 0 || domain->axes[last] != AXIS_COLUMN || domain->sizes[last] % 4 != 0 ||
        is_pool(group->operation.primitive) || is_on_keys(group->operation.primitive))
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

static struct fetch_form describe_matrix(const struct form *form, const struct layout *matrix,
                                         int depth_dimension) {
    int other = depth_dimension == 2 ? 3 : 2;
    int64_t strides[IMAGE_RANK];
    for (int d = 0; d < IMAGE_RANK; d++)
        strides[d] = matrix->sizes[d] == 1 ? 0 : matrix->strides[d];
    bool along_depth = strides[other] == 0 || (strides[depth_dimension] != 0 &&
                                               strides[depth_dimension] <= strides[other]);
    int along = along_depth ? depth_dimension : other, run = fetch_of(form, true, true).run;
    return fetch_of(form,
                    matrix->sizes[along] % run == 0 &&
                        is_aligned_run(matrix->offset, strides, IMAGE_RANK, along, run),
                    along_depth);
}

static void lay_out_contraction(const struct group *group, const struct gpu_limits *limits,
                                capability_set allowed, struct form *form, struct grid *grid) {
    const struct operation *operation = &group->operation;
    struct summation summation =
        contraction_summation(operation, &group->anchor_inputs[0], group->anchor_result);
    form->capabilities |= matrix_units_for(allowed, operation, &summation);
    form->tile = tile_for(limits, allowed, operation, &summation);
    if (operation->primitive == PRIMITIVE_MATMUL) {
        form->fetches[0] = describe_matrix(form, &group->anchor_inputs[0], 3);
        form->fetches[1] = describe_matrix(form, &group->anchor_inputs[1], 2);
    } else {
        form->fetches[0] = fetch_of(form, false, true);
        form->fetches[1] =
            fetch_of(form, false, operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT);
    }
    grid->batches = summation.batches;
    grid->depth = summation.depth;
    grid->chunk = round_up(divide_up(summation.depth, operation->splits), form->tile.depth);
    grid->row_tiles = divide_up(grid->rows, form->tile.rows);
    grid->column_tiles = divide_up(grid->columns, form->tile.columns);
    grid->workgroups = operation->splits * grid->batches * grid->row_tiles * grid->column_tiles;
}

static void lay_out_reduction(const struct group *group, const struct gpu_limits *limits,
                              struct grid *grid) {
    grid->chunk = round_up(divide_up(grid->columns, group->operation.splits), 4);
    grid->lane_shift = lane_shift_for(limits, grid->rows, grid->chunk, group->down_columns);
    grid->row_tiles = divide_up(grid->rows, WORKGROUP_THREADS >> grid->lane_shift);
    grid->workgroups = group->operation.splits * grid->row_tiles;
}

static int64_t largest_index(const struct group *group, const struct grid *grid) {
    int64_t largest = larger(grid->rows * grid->columns * grid->batches * group->operation.splits,
                             grid->chunk * group->operation.splits);
    for (int i = 0; i < group->operand_count; i++)
        largest = larger(largest, larger(operand_span(group, i), group->operands[i].gather_extent));
    return largest;
}

/* Those that the program and the loads call for. */
static capability_set choose_capabilities(const struct group *group, capability_set allowed) {
    capability_set wanted = CAN(INT64);
    if (group->operation.primitive == PRIMITIVE_REDUCE)
        wanted |= CAN(SUBGROUPS);
    if (is_anchor(group->operation.primitive) && group->operation.dtype == AG_FLOAT16)
        wanted |= CAN(FLOAT16);
    for (int number = 0; number < group->instruction_count; number++) {
        const struct instruction *instruction = &group->instructions[number];
        enum function function = instruction->function;
        if (instruction->type == TYPE_F64)
            wanted |= CAN(FLOAT64);
        if (function == FUNCTION_round_float16 || function == FUNCTION_encode_float16 ||
            function == FUNCTION_decode_float16)
            wanted |= CAN(FLOAT16);
    }
    return wanted & (allowed | CAN(FLOAT64));
}

void form_choose(const struct group *group, const struct gpu_limits *limits, capability_set allowed,
                 struct form *form, struct grid *grid) {
    memset(form, 0, offsetof(struct form, instructions)); /* padding is part of the key */
    form->primitive = group->operation.primitive;
    form->dtype = group->operation.dtype;
    form->capabilities = choose_capabilities(group, allowed);
    form->width = (uint8_t)choose_width(group);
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
    describe_operands(group, form);

    *grid = (struct grid){.chunk = group->operation.run,
                          .batches = 1,
                          .rows = domain_count(&group->domain, AXIS_ROW),
                          .columns = domain_count(&group->domain, AXIS_COLUMN),
                          .row_tiles = 1,
                          .column_tiles = 1};
    if (is_contraction(form->primitive))
        lay_out_contraction(group, limits, allowed, form, grid);
    else if (form->primitive == PRIMITIVE_REDUCE)
        lay_out_reduction(group, limits, grid);
    else
        grid->workgroups = divide_up(grid->rows * grid->columns / form->width, WORKGROUP_THREADS);
    form->wide = largest_index(group, grid) > limits->narrow_index_limit;
}
