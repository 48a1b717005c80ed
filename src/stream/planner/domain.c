/* Lays each primitive's dimensions along the three axes of ir/group.h. */
#include "stream/planner/graph.h"

struct dimension {
    enum axis axis;
    int64_t size;
    int64_t nesting; /* within an axis, larger is further out; ties keep their order */
    int64_t strides[MAX_FUSING_OPERANDS];
};

struct dimension_list {
    int count;
    struct dimension items[MAX_DOMAIN_RANK];
};

static void insert(struct dimension_list *list, const struct dimension *dimension) {
    int place = list->count++;
    for (; place > 0; place--) {
        const struct dimension *outer = &list->items[place - 1];
        if (outer->axis < dimension->axis ||
            (outer->axis == dimension->axis && outer->nesting >= dimension->nesting))
            break;
        list->items[place] = *outer;
    }
    list->items[place] = *dimension;
}

/* A map runs in the order of its output's memory, and a scatter in that of its index's shape. */
static void list_map(struct dimension_list *list, struct node *node,
                     const struct queued_record *record) {
    enum primitive primitive = node->operation.primitive;
    bool scatters = primitive == PRIMITIVE_SCATTER;
    int model = primitive == PRIMITIVE_DOWNLOAD ? 0 : scatters ? 1 : node->operation.input_count;
    int indexed = scatters ? node->operation.input_count : 0;
    const struct layout *shape = &record->operands[model].layout;
    for (int d = 0; d < shape->rank; d++) {
        struct dimension dimension = {
            AXIS_COLUMN, shape->sizes[d], scatters ? 0 : shape->strides[d], {0}};
        for (int i = 0; i < node->access_count; i++) {
            const struct layout *layout = &record->operands[i].layout;
            int own = d - (shape->rank - layout->rank);
            if (own >= 0 && layout->sizes[own] != 1)
                dimension.strides[i] = layout->strides[own];
        }
        if (has_dimension(node->operation.dimensions, d)) {
            node->accesses[indexed].indexed_extent = record->operands[indexed].layout.sizes[d];
            node->accesses[indexed].indexed_stride = dimension.strides[indexed];
            dimension.strides[indexed] = 0;
        }
        insert(list, &dimension);
    }
}

/* A reduction runs in the order of its input's memory. */
static void list_reduction(struct dimension_list *list, struct node *node,
                           const struct queued_record *record) {
    const struct layout *input = &record->operands[0].layout, *output = &record->operands[1].layout;
    int kept = 0;
    if (node->operation.splits > 1)
        insert(list, &(struct dimension){
                         AXIS_BATCH, node->operation.splits, 0, {0, output->strides[kept++]}});
    for (int d = 0; d < input->rank; d++) {
        bool reduced = has_dimension(node->operation.dimensions, d);
        insert(list,
               &(struct dimension){reduced ? AXIS_COLUMN : AXIS_ROW,
                                   input->sizes[d],
                                   input->strides[d],
                                   {input->strides[d], reduced ? 0 : output->strides[kept++]}});
    }
    node->cluster->down_columns = reduces_down_columns(input, node->operation.dimensions);
}

/* Adds `size` positions, `step` apart, along dimension `d` of an anchor's outputs. */
static void add_output_dimension(struct dimension_list *list, const struct queued_record *record,
                                 enum axis axis, int d, int64_t size, int64_t step) {
    const struct operation *operation = &record->operation;
    struct dimension dimension = {axis, size, 0, {0}};
    for (int i = anchor_input_count(operation);
         i < operation->input_count + operation->output_count; i++)
        dimension.strides[i] = record->operands[i].layout.strides[d] * step;
    insert(list, &dimension);
}

static void list_anchor(struct dimension_list *list, const struct queued_record *record) {
    const struct operation *operation = &record->operation;
    const enum axis *axes = primitives[operation->primitive].axes;
    const struct layout *output = &record->operands[operation->input_count].layout;
    int first = operation->splits > 1;
    if (first)
        add_output_dimension(list, record, AXIS_BATCH, 0, operation->splits, 1);
    for (int d = first; d < output->rank; d++) {
        int64_t size = output->sizes[d];
        if (axes[d - first] == AXIS_ROW && operation->groups > 1) {
            size /= operation->groups;
            add_output_dimension(list, record, AXIS_BATCH, d, operation->groups, size);
        }
        add_output_dimension(list, record, axes[d - first], d, size, 1);
    }
}

void graph_set_domain(struct node *node, const struct queued_record *record) {
    struct dimension_list list;
    list.count = 0;
    switch (kind_of(node->operation.primitive)) {
    case KIND_ATTENTION:
    case KIND_ROUTINE:
        return;
    case KIND_TRANSFER:
    case KIND_MAP:
        list_map(&list, node, record);
        break;
    case KIND_REDUCTION:
        list_reduction(&list, node, record);
        break;
    case KIND_MATMUL:
    case KIND_CONV:
    case KIND_POOL:
    case KIND_POINT:
        list_anchor(&list, record);
        break;
    }

    struct domain *domain = &node->cluster->domain;
    int64_t *strides[MAX_FUSING_OPERANDS];
    for (int i = 0; i < node->access_count; i++)
        strides[i] = node->accesses[i].strides;
    domain->rank = list.count;
    for (int d = 0; d < list.count; d++) {
        domain->axes[d] = list.items[d].axis;
        domain->sizes[d] = list.items[d].size;
        for (int i = 0; i < node->access_count; i++)
            strides[i][d] = list.items[d].strides[i];
    }
    domain_simplify(domain, strides, node->access_count);
}

static void swap_neighbours(int64_t *values) {
    int64_t first = values[0];
    values[0] = values[1];
    values[1] = first;
}

void order_by_output(struct domain *domain, struct operand *operands, int count) {
    const int64_t *nesting = NULL;
    for (int i = 0; i < count && domain->rank > 1; i++) {
        if (!operands[i].written)
            continue;
        if (operands[i].indexed_extent || operands[i].strides[domain->rank - 1] <= 1)
            return;
        nesting = operands[i].strides;
    }
    for (int sorted = 1; nesting && sorted < domain->rank; sorted++) {
        for (int d = sorted - 1; d >= 0 && nesting[d] < nesting[d + 1]; d--) {
            swap_neighbours(&domain->sizes[d]);
            for (int i = 0; i < count; i++)
                swap_neighbours(&operands[i].strides[d]);
        }
    }
}
