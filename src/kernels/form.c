#include "kernels/form.h"

#include "base/arithmetic.h"

#include <string.h>

static bool is_aligned_run(int64_t offset, const int64_t *strides, int rank, int run) {
    bool aligned = strides[run] == 1 && offset % 4 == 0;
    for (int d = 0; d < rank; d++)
        aligned &= d == run || strides[d] % 4 == 0;
    return aligned;
}

static bool is_vector(const struct group *group, const struct operand *operand) {
    int rank = group->domain.rank;
    return operand->slot != NO_SLOT && !operand->gather_extent &&
           is_aligned_run(operand->offset, operand->strides, rank, rank - 1);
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

static struct fetch_form describe_matrix(const struct layout *matrix, int depth_dimension) {
    int other = depth_dimension == 2 ? 3 : 2;
    int64_t strides[IMAGE_RANK];
    for (int d = 0; d < IMAGE_RANK; d++)
        strides[d] = matrix->sizes[d] == 1 ? 0 : matrix->strides[d];
    bool along_depth = strides[other] == 0 || (strides[depth_dimension] != 0 &&
                                               strides[depth_dimension] <= strides[other]);
    int run = along_depth ? depth_dimension : other;
    bool vector =
        matrix->sizes[run] % 4 == 0 && is_aligned_run(matrix->offset, strides, IMAGE_RANK, run);
    return (struct fetch_form){vector ? 4 : 1, along_depth};
}

static void lay_out_contraction(const struct group *group, const struct gpu_limits *limits,
                                struct form *form, struct grid *grid) {
    const struct operation *operation = &group->operation;
    struct summation summation =
        contraction_summation(operation, &group->anchor_inputs[0], group->anchor_result);
    form->tile = tile_for(limits, operation->primitive, &summation, operation->splits);
    if (operation->primitive == PRIMITIVE_MATMUL) {
        form->fetches[0] = describe_matrix(&group->anchor_inputs[0], 3);
        form->fetches[1] = describe_matrix(&group->anchor_inputs[1], 2);
    } else {
        form->fetches[0] = (struct fetch_form){1, true};
        form->fetches[1] =
            (struct fetch_form){1, operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT};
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
    for (int i = 0; i < group->operand_count; i++) {
        const struct operand *operand = &group->operands[i];
        int64_t reach = operand->gather_extent * larger(operand->gather_stride, 1);
        for (int d = 0; d < group->domain.rank; d++)
            reach += (group->domain.sizes[d] - 1) * operand->strides[d];
        largest = larger(largest, reach);
    }
    for (int i = 0; group->anchor_inputs && i < group->operation.input_count; i++)
        largest = larger(largest, layout_span(&group->anchor_inputs[i]));
    return largest;
}

void form_choose(const struct group *group, const struct gpu_limits *limits, struct form *form,
                 struct grid *grid) {
    memset(form, 0, offsetof(struct form, instructions)); /* padding is part of the key */
    form->primitive = group->operation.primitive;
    form->width = (uint8_t)choose_width(group);
    form->down_columns = group->down_columns;
    form->exclude_padding = group->operation.exclude_padding;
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
        lay_out_contraction(group, limits, form, grid);
    else if (form->primitive == PRIMITIVE_REDUCE)
        lay_out_reduction(group, limits, grid);
    else
        grid->workgroups = divide_up(grid->rows * grid->columns / form->width, WORKGROUP_THREADS);
    form->wide = largest_index(group, grid) > limits->narrow_index_limit;
}
