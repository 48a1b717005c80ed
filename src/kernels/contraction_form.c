#include "kernels/contraction_form.h"

#include "base/arithmetic.h"

#include <string.h>

void swap_domain(struct group *group, struct operand operands[MAX_GROUP_OPERANDS]) {
    const struct domain old = group->domain;
    struct domain *domain = &group->domain;
    int64_t *strides[MAX_GROUP_OPERANDS];
    memcpy(operands, group->operands, (size_t)group->operand_count * sizeof *operands);
    domain->rank = 0;
    for (enum axis axis = AXIS_BATCH; axis < AXIS_COUNT; axis++) {
        for (int d = 0; d < old.rank; d++) {
            bool is_split = d == 0 && group->operation.splits > 1;
            if (axis != (is_split                     ? AXIS_BATCH
                         : old.axes[d] == AXIS_COLUMN ? AXIS_ROW
                                                      : AXIS_COLUMN))
                continue;
            for (int i = 0; i < group->operand_count; i++)
                operands[i].strides[domain->rank] = group->operands[i].strides[d];
            domain->axes[domain->rank] = axis;
            domain->sizes[domain->rank++] = old.sizes[d];
        }
    }
    for (int i = 0; i < group->operand_count; i++)
        strides[i] = operands[i].strides;
    domain_simplify(domain, strides, group->operand_count);
    group->operands = operands;
}

/* ---- Which way each factor runs in memory, and whether its runs are single loads. A load may pass
 * the end of a line, since storages are padded. */

static bool has_vectors(const struct layout *layout, int along, int run) {
    return layout->sizes[along] != 1 && layout_has_aligned_runs(layout, along, run);
}

static struct fetch_form describe_matrix(const struct layout *matrices, int factor, int run) {
    bool along_depth = matrix_runs_along_depth(matrices, factor);
    return (struct fetch_form){
        .vector = has_vectors(matrices, along_depth ? 3 - factor : 2 + factor, run),
        .along_depth = along_depth};
}

/* The terms run over one of the weight's first two dimensions, and the places over the other. */
static struct fetch_form describe_weight(const struct operation *operation,
                                         const struct layout *weight, int run) {
    int terms = operation->primitive == PRIMITIVE_CONV, places = 1 - terms;
    bool along_depth =
        weight->sizes[places] == 1 ||
        (weight->sizes[terms] > 1 && weight->strides[terms] < weight->strides[places]);
    int along = along_depth ? terms : places;
    /* A run must not pass from one tap to the next, nor start a group off its alignment. */
    bool must_be_whole = along_depth || (along == 0 && operation->groups > 1);
    bool is_whole = weight->sizes[along] / (along == 0 ? operation->groups : 1) % run == 0;
    return (struct fetch_form){.vector =
                                   has_vectors(weight, along, run) && (is_whole || !must_be_whole),
                               .along_depth = along_depth};
}

static struct fetch_form describe_images(const struct operation *operation,
                                         const struct layout *images, int factor, int run) {
    bool of_weights = operation->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT;
    int64_t channels = images->sizes[VOLUME_CHANNEL] / operation->groups;
    if (images->strides[VOLUME_CHANNEL] == 1 && channels > 1)
        return (struct fetch_form){
            .vector = has_vectors(images, VOLUME_CHANNEL, run) &&
                      (channels % run == 0 || (factor == 0 && operation->groups == 1)),
            .along_depth = !of_weights};
    return (struct fetch_form){.vector = (factor == 0 || is_pointwise(&operation->window)) &&
                                         has_runs_of_positions(images, run) &&
                                         images->offset % run == 0,
                               .along_depth = of_weights};
}

static struct fetch_form describe_factor(const struct group *group, int factor, int run) {
    const struct operation *operation = &group->operation;
    const struct layout *layout = &group->anchor_inputs[factor];
    if (kind_of(operation->primitive) == KIND_MATMUL)
        return describe_matrix(layout, factor, run);
    return factor == 0 && operation->primitive != PRIMITIVE_CONV_WEIGHT_GRADIENT
               ? describe_weight(operation, layout, run)
               : describe_images(operation, layout, factor, run);
}

/* ---- How the threads share a tile's fetches; see templates/contraction.kernel */

/* A thread should have few terms, since each costs an address in every round. But enough threads
 * must stay side by side to read a whole line of the cache. */
static int count_lanes(const struct form *form, const struct fetch_form *fetch, int extent) {
    enum { VECTOR_LANES = 8, SCALAR_LANES = 16 };
    int depth = form->tile.depth / (1 + fetch->in_pairs);
    int runs = (fetch->along_depth ? depth : extent) / fetch->run;
    int wanted =
        fetch->along_depth || form->method == BY_VECTORS
            ? form->threads
            : (int)larger(form->threads / depth, fetch->run > 1 ? VECTOR_LANES : SCALAR_LANES);
    return (int)smaller(wanted, runs & -runs);
}

static void describe_fetches(const struct group *group, const struct profile *profile,
                             struct form *form) {
    int run = RUN_BYTES / dtypes[form->dtype].size;
    bool needs_pairs =
        form->method == BY_DOTS || (form->method == BY_MATRIX_UNITS &&
                                    is_narrow_float(form->dtype) && profile->stages_along_depth);
    for (int side = 1; side >= 0; side--) {
        struct fetch_form *fetch = &form->fetches[side];
        int extent = side == 0 ? form->tile.rows : form->tile.columns;
        *fetch = describe_factor(group, side ^ form->swapped, run);
        fetch->vector &= form->method != BY_WINOGRAD &&
                         (fetch->along_depth ? form->tile.depth : extent) % run == 0;
        bool takes_runs =
            fetch->vector || form->method == BY_MATRIX_UNITS || form->method == BY_VECTORS;
        if (form->method == BY_VECTORS && side == 0) { /* it has the terms of the right's runs */
            takes_runs = form->fetches[1].along_depth;
            fetch->vector &= takes_runs && fetch->along_depth;
            fetch->along_depth = true;
        }
        fetch->run = (uint8_t)(takes_runs ? run : 1);
        fetch->in_pairs = needs_pairs && !(fetch->along_depth && takes_runs);
        fetch->lanes = (int16_t)count_lanes(form, fetch, extent);
    }
}

/* ---- The grid */

/* Whether neighbouring columns of the kernel's products are neighbouring columns of the domain, in
 * whole quads. */
static bool keeps_columns_together(const struct group *group, const struct form *form,
                                   const struct grid *grid) {
    const int32_t *stride = form->window.stride;
    if (form->method == BY_VECTORS || form->method == BY_ELEMENTS ||
        takes_long_bundles(form->method))
        return false;
    if (form->primitive == PRIMITIVE_CONV_WEIGHT_GRADIENT)
        return (form->method == BY_BLOCKS || form->method == BY_DOTS ||
                form->method == BY_MATRIX_UNITS) &&
               (!form->channels_last || window_taps(&form->window) == 1);
    if (form->method == BY_PLANES || (form->method == BY_WINOGRAD && !form->swapped))
        return group->anchor_result->sizes[VOLUME_X] % 4 == 0;
    if (form->swapped)
        return form->method == BY_CHANNELS || grid->columns % 4 == 0;
    return form->primitive != PRIMITIVE_CONV_INPUT_GRADIENT ||
           (stride[0] == 1 && stride[1] == 1 && stride[2] == 1);
}

static int64_t count_workgroups(const struct form *form, struct grid *grid) {
    int64_t products = grid->splits * grid->batches;
    if (form->method == BY_ELEMENTS)
        return divide_up(products * grid->rows * grid->columns, form->threads);
    if (form->method == BY_CHANNELS) {
        grid->column_tiles = grid->groups / 4;
        int64_t lines =
            form->swapped ? grid->rows : grid->splits * grid->columns / form->window.size[WINDOW_X];
        return divide_up(lines * grid->column_tiles, form->threads);
    }
    grid->row_tiles = divide_up(grid->rows, form->tile.rows);
    grid->column_tiles = divide_up(grid->columns, form->tile.columns);
    return products * grid->row_tiles * grid->column_tiles;
}

void lay_out_contraction(const struct group *group, const struct tiling *tiling,
                         const struct gpu_limits *limits, struct form *form, struct grid *grid) {
    const struct summation *sizes = &tiling->sizes;
    form->swapped = tiling->swapped;
    if (form->method == BY_MATRIX_UNITS)
        form->capabilities |= dtypes[form->dtype].matrix_units;
    if (form->method == BY_BUNDLE_UNITS)
        form->capabilities |= dtypes[form->dtype].matrix_units | CAN(FACTOR_ITEMS) | CAN(SUBGROUPS);
    if (form->method == BY_DOTS)
        form->capabilities |= CAN(FLOAT16_DOTS);
    grid->batches = sizes->batches;
    grid->rows = sizes->rows;
    grid->columns = sizes->columns;
    grid->depth = sizes->depth;
    grid->chunk = round_up(divide_up(sizes->depth, grid->splits), form->tile.depth);
    if (kind_of(form->primitive) == KIND_CONV) {
        const struct layout *images = &group->anchor_inputs[1];
        grid->groups = group->operation.groups;
        grid->channels = images->sizes[VOLUME_CHANNEL] / grid->groups;
        memcpy(grid->lattice, tiling->lattice, sizeof grid->lattice);
        form->first_axis = is_flat(&form->window, group->anchor_inputs);
        form->channels_last = images->strides[VOLUME_CHANNEL] == 1 && grid->channels > 1;
    }
    if (form->method < BY_ELEMENTS)
        describe_fetches(group, limits->profile, form);

    if (!keeps_columns_together(group, form, grid))
        form->width = 1;
    else if (form->method == BY_MATRIX_UNITS && (!form->swapped || grid->groups == 1))
        form->turns = (uint8_t)limits->profile->epilogue_turns;
    if (form->method == BY_PLANES)
        form->tile.columns = (int16_t)(form->tile.columns * form->width);
    grid->workgroups = count_workgroups(form, grid);
}
