/* Writes a cluster's records as one program, in which temporaries stay in registers. */
#include "stream/planner/graph.h"

#include "base/arithmetic.h"

#include <string.h>

enum { NONE = -1 };

/* Elements that the cluster reads or writes. */
struct location {
    const struct access *access;
    int operand; /* NONE while it needs no memory */
    int value;   /* the instruction that holds its contents, or NONE */
    int index;   /* the one that says where a scatter puts them, or NONE */
    bool stored;
};

struct writer {
    struct graph *graph;
    const struct cluster *cluster;
    int location_count, operand_count, scalar_count, instruction_count;
    struct location locations[MAX_GROUP_OPERANDS];
    struct operand operands[MAX_GROUP_OPERANDS];
    int scalars[MAX_GROUP_SCALARS];
    struct instruction instructions[MAX_INSTRUCTIONS];
};

static struct location *location_of(struct writer *writer, const struct access *access) {
    size_t stride_bytes = (size_t)writer->cluster->domain.rank * sizeof(int64_t);
    for (int i = 0; i < writer->location_count && !access->opaque; i++) {
        const struct access *known = writer->locations[i].access;
        if (known->number == access->number && !known->opaque && known->dtype == access->dtype &&
            known->offset == access->offset &&
            memcmp(known->strides, access->strides, stride_bytes) == 0)
            return &writer->locations[i];
    }
    struct location *location = &writer->locations[writer->location_count++];
    *location = (struct location){access, NONE, NONE, NONE, false};
    return location;
}

static int operand_of(struct writer *writer, struct location *location, bool writing) {
    if (location->operand == NONE) {
        const struct access *access = location->access;
        location->operand = writer->operand_count++;
        struct operand *operand = &writer->operands[location->operand];
        *operand = (struct operand){.slot = access->number,
                                    .dtype = dtypes[access->dtype].stored_as,
                                    .offset = access->offset,
                                    .indexed_extent = access->indexed_extent,
                                    .indexed_stride = access->indexed_stride};
        memcpy(operand->strides, access->strides, sizeof operand->strides);
    }
    struct operand *operand = &writer->operands[location->operand];
    *(writing ? &operand->written : &operand->read) = true;
    return location->operand;
}

static enum level level_of(const struct writer *writer, const struct access *access) {
    const struct domain *domain = &writer->cluster->domain;
    bool varies = !writer->cluster->reduction_count;
    for (int d = 0; d < domain->rank; d++)
        varies |= domain->axes[d] == AXIS_COLUMN && access->strides[d] != 0;
    return varies ? LEVEL_ELEMENT : LEVEL_ROW;
}

static int append(struct writer *writer, struct instruction instruction) {
    writer->instructions[writer->instruction_count] = instruction;
    return writer->instruction_count++;
}

static uint16_t spread(struct writer *writer, uint16_t value) {
    const struct instruction *row = &writer->instructions[value];
    if (row->level != LEVEL_ROW)
        return value;
    return (uint16_t)append(writer, (struct instruction){.opcode = OPCODE_SPREAD,
                                                         .type = row->type,
                                                         .level = LEVEL_ELEMENT,
                                                         .stage = row->stage,
                                                         .argument_count = 1,
                                                         .arguments = {value}});
}

/* Raises the instruction to the level and stage of its arguments, and them to its level. */
static int emit(struct writer *writer, struct instruction instruction) {
    for (int i = 0; i < instruction.argument_count; i++) {
        const struct instruction *argument = &writer->instructions[instruction.arguments[i]];
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): arguments have been appended */
        instruction.level = (uint8_t)larger(instruction.level, argument->level);
        instruction.stage = (uint8_t)larger(instruction.stage, argument->stage);
    }
    for (int i = 0; i < instruction.argument_count && instruction.level == LEVEL_ELEMENT; i++)
        instruction.arguments[i] = spread(writer, instruction.arguments[i]);
    if (instruction.opcode == OPCODE_REDUCE) {
        instruction.level = LEVEL_ROW;
        instruction.stage++;
    }
    return append(writer, instruction);
}

/* `dtype` is that of the arguments. */
static int apply(struct writer *writer, enum function function, ag_dtype dtype,
                 const int *arguments) {
    if (function == FUNCTION_copy)
        return arguments[0];
    struct instruction instruction = {.opcode = OPCODE_APPLY,
                                      .function = function,
                                      .type = dtypes[function_result_dtype(function, dtype)].type,
                                      .level = writer->cluster->reduction_count ? LEVEL_ROW
                                                                                : LEVEL_ELEMENT,
                                      .argument_count = (uint8_t)functions[function].arity};
    for (int i = 0; i < instruction.argument_count && i < MAX_INPUTS; i++)
        instruction.arguments[i] = (uint16_t)arguments[i];
    return emit(writer, instruction);
}

static int apply_to_one(struct writer *writer, enum function function, ag_dtype dtype, int value) {
    return apply(writer, function, dtype, (int[MAX_INPUTS]){value});
}

static int convert(struct writer *writer, int value, ag_dtype from, ag_dtype to) {
    static const enum function conversions[TYPE_COUNT] = {[TYPE_I32] = FUNCTION_to_i32,
                                                          [TYPE_I64] = FUNCTION_to_i64,
                                                          [TYPE_F32] = FUNCTION_to_f32,
                                                          [TYPE_F64] = FUNCTION_to_f64};
    if (from == to)
        return value;
    if (to == AG_BOOL)
        return apply_to_one(writer, FUNCTION_nonzero, from, value);
    if (dtypes[from].type != dtypes[to].type)
        value = apply_to_one(writer, conversions[dtypes[to].type], from, value);
    return apply_to_one(writer, dtypes[to].rounding, to, value);
}

static enum type stored_type(const struct access *access) {
    return dtypes[dtypes[access->dtype].stored_as].type;
}

static int decode(struct writer *writer, const struct access *access, int bits) {
    return apply_to_one(writer, dtypes[access->dtype].decoder, dtypes[access->dtype].stored_as,
                        bits);
}

static int fetch(struct writer *writer, const struct access *access, ag_dtype dtype) {
    struct instruction instruction = {.type = dtypes[access->dtype].type};
    if (access->kind == VIEW_NUMBER) {
        instruction.opcode = OPCODE_SCALAR;
        instruction.source = (uint16_t)writer->scalar_count;
        writer->scalars[writer->scalar_count++] = access->number;
        return append(writer, instruction);
    }
    struct location *location = location_of(writer, access);
    if (location->value == NONE) {
        instruction.opcode = access->kind == VIEW_RAMP ? OPCODE_RAMP : OPCODE_LOAD;
        instruction.source = (uint16_t)operand_of(writer, location, false);
        instruction.level = level_of(writer, access);
        instruction.type = stored_type(access);
        location->value = decode(writer, access, append(writer, instruction));
    }
    return convert(writer, location->value, access->dtype, dtype);
}

/* A value that nothing reads is still stored: a timed loop of unread products must do its work. */
static bool must_be_stored(const struct writer *writer, const struct access *write) {
    bool used = false;
    for (const struct access *later = write->later; later; later = later->later) {
        writer->graph->search_steps++;
        bool overlaps = accesses_overlap(write, later);
        bool inside = later->node->cluster == writer->cluster;
        if (overlaps && inside == later->writes)
            return !inside; /* overwritten here, or read elsewhere */
        if (later->fence && !inside)
            return true;
        used |= overlaps && inside;
    }
    return !used || !writer->graph->queue->slots.items[write->number].storage->released;
}

static void assign(struct writer *writer, const struct access *access, int value, ag_dtype dtype) {
    struct location *location = location_of(writer, access);
    location->value = convert(writer, value, dtype, access->dtype);
    location->stored = must_be_stored(writer, access);
}

/* Its result needs no rounding, which would change the bits of a NaN. */
static bool only_moves_floats(const struct node *node) {
    const struct operation *operation = &node->operation;
    for (int i = 0; i < operation->input_count; i++)
        if (node->accesses[i].kind == VIEW_NUMBER)
            return false;
    return dtype_is_float(operation->dtype) &&
           (operation->function == FUNCTION_copy || operation->function == FUNCTION_where);
}

static void write_map(struct writer *writer, const struct node *node) {
    const struct operation *operation = &node->operation;
    int arguments[MAX_INPUTS] = {0};
    for (int i = 0; i < operation->input_count; i++) {
        arguments[i] = fetch(writer, &node->accesses[i], operation->dtype);
        /* Arithmetic keeps a number's full precision, but a float16 equals the 0.1 it was made
         * from. */
        if (node->accesses[i].kind == VIEW_NUMBER &&
            functions[operation->function].result == RESULT_BOOL)
            arguments[i] = apply_to_one(writer, dtypes[operation->dtype].rounding, operation->dtype,
                                        arguments[i]);
    }
    int value = apply(writer, operation->function, operation->dtype, arguments);
    if (functions[operation->function].result == RESULT_SAME && !only_moves_floats(node))
        value = apply_to_one(writer, dtypes[operation->dtype].rounding, operation->dtype, value);
    assign(writer, &node->accesses[operation->input_count], value,
           function_result_dtype(operation->function, operation->dtype));
}

static void write_gather(struct writer *writer, const struct node *node) {
    const struct access *source = &node->accesses[0];
    int index = fetch(writer, &node->accesses[1], AG_INT64);
    struct instruction gather = {.opcode = is_bare_check(node) ? OPCODE_CHECK : OPCODE_GATHER,
                                 .type = stored_type(source),
                                 .level = level_of(writer, source),
                                 .argument_count = 1,
                                 .arguments = {(uint16_t)index}};
    if (!is_bare_check(node))
        gather.source = (uint16_t)operand_of(writer, location_of(writer, source), false);
    if (node->operation.output_count > 1) {
        int flag = operand_of(writer, location_of(writer, &node->accesses[3]), true);
        gather.flag = (uint8_t)(flag + 1);
        gather.source = is_bare_check(node) ? (uint16_t)flag : gather.source;
        writer->operands[flag].indexed_extent = source->indexed_extent;
    }
    assign(writer, &node->accesses[2], decode(writer, source, emit(writer, gather)), source->dtype);
}

static void write_scatter(struct writer *writer, const struct node *node) {
    const struct access *target = &node->accesses[2];
    int value = fetch(writer, &node->accesses[0], target->dtype);
    if (node->accesses[0].kind == VIEW_NUMBER)
        value = apply_to_one(writer, dtypes[target->dtype].rounding, target->dtype, value);
    int index = fetch(writer, &node->accesses[1], AG_INT64);
    *location_of(writer, target) = (struct location){target, NONE, value, index, true};
}

static void write_reduction(struct writer *writer, const struct node *node) {
    ag_dtype dtype = node->operation.dtype;
    struct instruction reduce = {.opcode = OPCODE_REDUCE,
                                 .function = node->operation.function,
                                 .type = dtypes[dtype].type,
                                 .level = LEVEL_ELEMENT,
                                 .argument_count = 1,
                                 .arguments = {(uint16_t)fetch(writer, &node->accesses[0], dtype)}};
    assign(writer, &node->accesses[1], emit(writer, reduce), dtype);
}

static void write_anchor(struct writer *writer, const struct node *node) {
    for (int result = 0; result < node->operation.output_count; result++) {
        ag_dtype dtype = result == 0
                             ? anchor_result_dtype(node->operation.primitive, node->operation.dtype)
                             : AG_INT32;
        int value = append(writer, (struct instruction){.opcode = OPCODE_ANCHOR,
                                                        .type = dtypes[dtype].type,
                                                        .level = LEVEL_ELEMENT,
                                                        .source = (uint16_t)result});
        if (node->operation.input_count > anchor_input_count(&node->operation))
            value = apply(writer, FUNCTION_add, dtype,
                          (int[MAX_INPUTS]){value, fetch(writer, &node->accesses[2], dtype)});
        assign(writer, &node->accesses[node->operation.input_count + result], value, dtype);
    }
}

static void write_stores(struct writer *writer) {
    for (int i = 0; i < writer->location_count; i++) {
        struct location *location = &writer->locations[i];
        ag_dtype dtype = location->access->dtype;
        if (location->stored)
            location->value = apply_to_one(writer, dtypes[dtype].encoder, dtype, location->value);
    }
    for (int i = 0; i < writer->location_count; i++) {
        struct location *location = &writer->locations[i];
        if (location->stored)
            emit(writer,
                 (struct instruction){.opcode = OPCODE_STORE,
                                      .type = stored_type(location->access),
                                      .level = level_of(writer, location->access),
                                      .source = (uint16_t)operand_of(writer, location, true),
                                      .argument_count = 1 + (location->index != NONE),
                                      .arguments = {(uint16_t)location->value,
                                                    (uint16_t)larger(location->index, 0)}});
    }
}

static void write_record(struct writer *writer, const struct node *node) {
    enum primitive primitive = node->operation.primitive;
    switch (kind_of(primitive)) {
    case KIND_TRANSFER:
    case KIND_ATTENTION:
    case KIND_ROUTINE:
        break; /* none has a program */
    case KIND_MAP:
        (primitive == PRIMITIVE_GATHER    ? write_gather
         : primitive == PRIMITIVE_SCATTER ? write_scatter
                                          : write_map)(writer, node);
        break;
    case KIND_REDUCTION:
        write_reduction(writer, node);
        break;
    case KIND_MATMUL:
    case KIND_CONV:
    case KIND_POOL:
    case KIND_POINT:
        write_anchor(writer, node);
        break;
    }
}

static void write_records(struct writer *writer) {
    const struct node *leader = writer->cluster->leader;
    for (int i = 0; i < anchor_input_count(&leader->operation); i++)
        operand_of(writer, location_of(writer, &leader->accesses[i]), false);

    FOR_EACH_MEMBER (member, writer->cluster)
        write_record(writer, member);
    write_stores(writer);
}

/* Lists the operands of a primitive that has no program. */
static void list_operands(struct writer *writer) {
    FOR_EACH_ACCESS (access, writer->cluster) {
        if (access->kind == VIEW_NUMBER)
            writer->scalars[writer->scalar_count++] = access->number;
        else
            operand_of(writer, location_of(writer, access), access->writes);
    }
}

/* Elements are stored in the last pass only, so earlier passes still load the old values. */
static int assign_passes(struct instruction *instructions, int count) {
    int passes = 1;
    for (const struct instruction *next = instructions; next < instructions + count; next++) {
        if (next->opcode == OPCODE_REDUCE)
            passes = (int)larger(passes, next->stage);
        else if (next->opcode == OPCODE_STORE && next->level == LEVEL_ELEMENT)
            passes = (int)larger(passes, next->stage + 1);
    }
    for (int number = count - 1; number >= 0; number--) {
        struct instruction *instruction = &instructions[number];
        if (instruction->opcode == OPCODE_REDUCE)
            instruction->passes = (uint8_t)(1 << (instruction->stage - 1));
        else if (instruction->opcode == OPCODE_STORE && instruction->level == LEVEL_ELEMENT)
            instruction->passes = (uint8_t)(1 << (passes - 1));
        for (int i = 0; i < instruction->argument_count; i++)
            if (instructions[instruction->arguments[i]].level == LEVEL_ELEMENT)
                instructions[instruction->arguments[i]].passes |= instruction->passes;
    }
    return passes;
}

static ag_status keep_layouts(const struct node *leader, struct arena *arena, struct group *group) {
    if (!leader->layouts)
        return AG_OK;
    group->operation = leader->operation;
    group->anchor_inputs =
        arena_copy(arena, leader->layouts, (size_t)leader->layout_count, sizeof(struct layout));
    if (!group->anchor_inputs)
        return FAIL_HOST_MEMORY();
    bool anchored = is_anchor(group->operation.primitive);
    group->layout_count = anchored ? anchor_input_count(&group->operation) : leader->layout_count;
    group->anchor_result = anchored ? &group->anchor_inputs[group->operation.input_count] : NULL;
    return AG_OK;
}

static ag_status list_records(const struct cluster *cluster, struct arena *arena,
                              struct step *step) {
    int *records = arena_allocate(arena, (size_t)cluster->member_count, sizeof *records);
    if (!records)
        return FAIL_HOST_MEMORY();
    FOR_EACH_MEMBER (member, cluster)
        records[step->record_count++] = member->number;
    step->records = records;
    step->record = cluster->leader->number;
    return AG_OK;
}

ag_status graph_write_step(struct graph *graph, const struct cluster *cluster, struct arena *arena,
                           struct step *step) {
    struct writer writer; /* too large to zero for each step */
    writer.graph = graph;
    writer.cluster = cluster;
    writer.location_count = writer.operand_count = writer.scalar_count = 0;
    writer.instruction_count = 0;
    enum primitive primitive = cluster_primitive(cluster);
    if (is_transfer(primitive) || stands_alone(primitive))
        list_operands(&writer);
    else
        write_records(&writer);

    struct group *group = &step->group;
    group->operation = (struct operation){.primitive = primitive, .splits = 1};
    TRY(keep_layouts(cluster->leader, arena, group));
    group->operation.splits = cluster->leader->operation.splits;
    group->down_columns = cluster->down_columns;

    /* Temporaries that are gone no longer keep dimensions apart. */
    int64_t *strides[MAX_GROUP_OPERANDS];
    for (int i = 0; i < writer.operand_count; i++)
        strides[i] = writer.operands[i].strides;
    group->domain = cluster->domain;
    if (primitive == PRIMITIVE_MAP)
        order_by_output(&group->domain, writer.operands, writer.operand_count);
    domain_simplify(&group->domain, strides, writer.operand_count);

    group->pass_count = assign_passes(writer.instructions, writer.instruction_count);
    group->operand_count = writer.operand_count;
    group->scalar_count = writer.scalar_count;
    group->instruction_count = writer.instruction_count;
    group->operands =
        arena_copy(arena, writer.operands, (size_t)writer.operand_count, sizeof(struct operand));
    group->instructions = arena_copy(arena, writer.instructions, (size_t)writer.instruction_count,
                                     sizeof(struct instruction));
    step->scalars = arena_copy(arena, writer.scalars, (size_t)writer.scalar_count, sizeof(int));
    step->level = cluster->level;
    TRY(list_records(cluster, arena, step));
    return group->operands && group->instructions && step->scalars ? AG_OK : FAIL_HOST_MEMORY();
}
