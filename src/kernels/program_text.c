#include "kernels/program_text.h"

#include "kernels/special_text.h"

#include <inttypes.h>

#define FOR_EACH_INSTRUCTION(number, form)                                                         \
    for (int number = 0; (number) < (form)->instruction_count; /* NOLINT(bugprone-macro-*) */      \
         (number)++)

static enum type argument_type(const struct form *form, const struct instruction *instruction) {
    return form->instructions[instruction->arguments[0]].type;
}

/* A value of the elements is an array, with an item for each of the thread's turns and columns. */
static void write_name(struct text *text, const struct form *form, int number) {
    text_append(text, form->instructions[number].level == LEVEL_ELEMENT ? "v%d[turn][item]" : "v%d",
                number);
}

/* The functions that the program applies to arguments of one type. */
static void list_functions(const struct form *form, enum type type, bool used[FUNCTION_COUNT]) {
    if (form->primitive == PRIMITIVE_SCAN || form->primitive == PRIMITIVE_SUM_SEGMENTS)
        used[form->function] = type == combined_type(form);
    FOR_EACH_INSTRUCTION (number, form) {
        const struct instruction *instruction = &form->instructions[number];
        if (instruction->opcode == OPCODE_APPLY || instruction->opcode == OPCODE_REDUCE)
            used[instruction->function] |= argument_type(form, instruction) == type;
    }
}

static void write_function(struct text *text, enum function function, enum type type) {
    const struct function_row *row = &functions[function];
    const char *result = type_names[dtypes[function_result_dtype(function, type_dtype(type))].type];
    text_append(text, "FUNCTION %s %s_of_%s(", result, row->name, type_names[type]);
    for (int i = 0; i < row->arity; i++)
        text_append(text, "%s%s %c", i ? ", " : "", type_names[type], 'a' + i);
    text_append(text, "%s) { return %s(%s); }\n", row->periodic ? ", bool moderate" : "", result,
                type_is_float(type) ? row->real : row->integer);
}

void write_scalar_functions(struct text *text, const struct form *form) {
    for (enum type type = 0; type < TYPE_COUNT; type++) {
        bool used[FUNCTION_COUNT] = {0}, has_special = false;
        list_functions(form, type, used);
        for (enum function function = 0; function < FUNCTION_COUNT; function++) {
            if (used[function] && functions[function].special && !has_special) {
                write_special_functions(text, type);
                has_special = true;
            }
            if (used[function])
                write_function(text, function, type);
        }
    }
}

static const char *turn_suffix(const struct form *form, int d) {
    return form->axes[d] == AXIS_COLUMN ? "[turn]" : "";
}

/* Declares i0, i1, ...: the position along each dimension of an axis. A turn that does not exist
 * works on the first column, and is then ignored. */
static void write_positions(struct text *text, const struct form *form, enum axis axis) {
    static const char *const starts[] = {"batch", "row",
                                         "IS_INSIDE(turn) ? COLUMN(turn) : index(0)"};
    for (int d = 0; d < form->rank; d++)
        if (form->axes[d] == axis)
            text_append(text, "index i%d%s;\n", d, axis == AXIS_COLUMN ? "[TURNS]" : "");
    text_append(text, "%s{\nindex rest = %s;\n", axis == AXIS_COLUMN ? "FOR_EACH_TURN " : "",
                starts[axis]);
    for (int d = form->rank - 1; d >= 0; d--) {
        if (form->axes[d] != axis)
            continue;
        if (d == 0 || form->axes[d - 1] != axis)
            text_append(text, "i%d%s = rest;\n", d, turn_suffix(form, d));
        else
            text_append(text,
                        "i%d%s = REMAINDER(rest, p.size[%d]);\nrest = DIVIDE(rest, p.size[%d]);\n",
                        d, turn_suffix(form, d), d, d);
    }
    text_append(text, "}\n");
}

/* `of_item` adds the position within the thread's WIDTH columns. */
static void write_offset(struct text *text, const struct form *form, int operand, bool of_item) {
    const struct operand_form *strides = &form->operands[operand];
    text_append(text, "index(0)");
    for (int d = 0; d < form->rank; d++) {
        if (has_dimension(strides->zero, d))
            continue;
        bool moves = of_item && form->width > 1 && d == form->rank - 1;
        text_append(text, moves ? " + (i%d%s + index(item))" : " + i%d%s", d, turn_suffix(form, d));
        if (!has_dimension(strides->unit, d))
            text_append(text, " * p.stride[%d][%d]", operand, d);
    }
}

/* Writes a call such as load4_float32(address, offset, up to its last argument. */
static void open_access(struct text *text, const struct form *form, const char *verb, int operand) {
    bool vector = form->operands[operand].vector;
    text_append(text, "%s%s_%s(OPERAND(%d), ", verb, vector ? "4" : "",
                dtypes[form->operands[operand].dtype].name, operand);
    write_offset(text, form, operand, !vector);
}

/* Continues an offset with the index that instruction `number` holds. */
static void write_index(struct text *text, const struct form *form, int operand, int number) {
    text_append(text, " + index(");
    write_name(text, form, number);
    text_append(text, ") * p.stride[%d][RANK + 1]", operand);
}

static void write_store(struct text *text, const struct form *form,
                        const struct instruction *store) {
    bool scatters = store->argument_count > 1;
    if (scatters) {
        text_append(text, "if (is_in_range(");
        write_name(text, form, store->arguments[1]);
        text_append(text, ", p.stride[%d][RANK])) ", store->source);
    }
    if (form->operands[store->source].vector) {
        text_append(text, "stored%d[turn][item] = (", store->source);
    } else {
        open_access(text, form, "store", store->source);
        if (scatters)
            write_index(text, form, store->source, store->arguments[1]);
        text_append(text, ", ");
    }
    write_name(text, form, store->arguments[0]);
    text_append(text, ");\n");
}

static void write_gather(struct text *text, const struct form *form,
                         const struct instruction *gather) {
    text_append(text, gather->flag ? "check_index(" : "is_in_range(");
    write_name(text, form, gather->arguments[0]);
    text_append(text, ", p.stride[%d][RANK]", gather->source);
    if (gather->flag)
        text_append(text, ", %d, %s", gather->flag - 1,
                    gather->level == LEVEL_ROW ? "in_range" : "EXISTS(turn)");
    text_append(text, ") ? ");
    if (gather->opcode == OPCODE_CHECK) {
        write_name(text, form, gather->arguments[0]);
        text_append(text, " : i64(-1)");
        return;
    }
    open_access(text, form, "load", gather->source);
    write_index(text, form, gather->source, gather->arguments[0]);
    text_append(text, ") : %s(0)", type_names[gather->type]);
}

/* A conversion by the hardware rounds by itself, so it takes its argument unrounded. Beside tiles
 * of bfloat16, Vulkan's prelude has no type left for that conversion. */
static int argument_of(const struct form *form, const struct instruction *instruction, int i) {
    const struct instruction *argument = &form->instructions[instruction->arguments[i]];
    bool converts = (form->capabilities & (CAN(FLOAT16) | CAN(BFLOAT16_TILES))) == CAN(FLOAT16);
    for (const struct dtype_row *row = dtypes; row < dtypes + DTYPE_COUNT; row++)
        if (converts && row->conversion && instruction->function == row->encoder &&
            argument->opcode == OPCODE_APPLY && argument->function == row->rounding &&
            argument_type(form, argument) == argument->type)
            return argument->arguments[0];
    return instruction->arguments[i];
}

static void write_call(struct text *text, const struct form *form, int number, bool moderate) {
    const struct instruction *instruction = &form->instructions[number];
    const struct function_row *row = &functions[instruction->function];
    text_append(text, "%s_of_%s(", row->name, type_names[argument_type(form, instruction)]);
    if (instruction->opcode == OPCODE_REDUCE)
        text_append(text, "v%d, ", number);
    for (int i = 0; i < instruction->argument_count; i++) {
        text_append(text, "%s", i ? ", " : "");
        write_name(text, form, argument_of(form, instruction, i));
    }
    text_append(text, "%s)", !row->periodic ? "" : moderate ? ", true" : ", false");
}

static void write_assignment(struct text *text, const struct form *form, int number,
                             bool moderate) {
    const struct instruction *instruction = &form->instructions[number];
    int source = instruction->source;
    write_name(text, form, number);
    text_append(text, " = ");
    switch (instruction->opcode) {
    case OPCODE_LOAD:
        if (form->operands[source].vector) {
            text_append(text, "loaded%d[turn][item]", source);
        } else {
            open_access(text, form, "load", source);
            text_append(text, ")");
        }
        break;
    case OPCODE_RAMP:
        text_append(text, "%s(", type_names[instruction->type]);
        write_offset(text, form, source, true);
        text_append(text, ")");
        break;
    case OPCODE_SCALAR:
        text_append(text, "%s_from_words(p.scalar[%d][0], p.scalar[%d][1])",
                    type_names[instruction->type], source, source);
        break;
    case OPCODE_ANCHOR:
        text_append(text, form->width > 1 ? "result%d[turn][item]" : "result%d[turn]", source);
        break;
    case OPCODE_GATHER:
    case OPCODE_CHECK:
        write_gather(text, form, instruction);
        break;
    case OPCODE_SPREAD:
        write_name(text, form, instruction->arguments[0]);
        break;
    default:
        write_call(text, form, number, moderate);
    }
    text_append(text, ";\n");
}

/* A value of the launch or of the row. */
static void write_value(struct text *text, const struct form *form, int number) {
    text_append(text, "%s ", type_names[form->instructions[number].type]);
    write_assignment(text, form, number, false);
}

/* One test of the angles serves all of the thread's columns, which then run without a branch. */
static void write_moderate_case(struct text *text, const struct form *form, int number) {
    const struct instruction *instruction = &form->instructions[number];
    text_append(text,
                "bool moderate%d = true;\nFOR_EACH_ITEM moderate%d = all_of(moderate%d, magnitude(",
                number, number, number);
    write_name(text, form, instruction->arguments[instruction->argument_count - 1]);
    text_append(text, ") < MODERATE_ANGLE, true);\nif (moderate%d) { FOR_EACH_ITEM ", number);
    write_assignment(text, form, number, true);
    text_append(text, "} else ");
}

static void write_items(struct text *text, const struct form *form, int number) {
    const struct instruction *instruction = &form->instructions[number];
    if (instruction->opcode == OPCODE_REDUCE) { /* a branch would keep the turns from overlapping */
        text_append(text, "{ FOR_EACH_ITEM { %s next = ", type_names[instruction->type]);
        write_call(text, form, number, false);
        text_append(text, "; v%d = IS_INSIDE(turn) ? next : v%d; } }\n", number, number);
        return;
    }
    bool is_value = instruction->opcode != OPCODE_STORE;
    if (is_value)
        text_append(text, "%s v%d[TURNS][WIDTH];\n", type_names[instruction->type], number);
    if (instruction->opcode == OPCODE_APPLY && functions[instruction->function].periodic &&
        form->width > 1 && instruction->type == TYPE_F32)
        write_moderate_case(text, form, number);
    text_append(text, "{ FOR_EACH_ITEM %s", is_value ? "" : "if (EXISTS(turn)) ");
    if (instruction->opcode == OPCODE_STORE)
        write_store(text, form, instruction);
    else
        write_assignment(text, form, number, false);
    text_append(text, "}\n");
}

/* Where values are resident, they are computed in the first pass that needs them. */
static bool is_in_pass(const struct form *form, int number, int pass) {
    int passes = form->instructions[number].passes;
    return ((form->resident ? passes & -passes : passes) >> pass) & 1;
}

static bool moves_vector(const struct form *form, int number, enum opcode opcode, int pass) {
    const struct instruction *instruction = &form->instructions[number];
    return instruction->opcode == opcode && is_in_pass(form, number, pass) &&
           form->operands[instruction->source].vector;
}

/* One pass over the thread's columns: vector loads, the program for each column, vector stores. */
static void write_columns(struct text *text, const struct form *form, int pass) {
    FOR_EACH_INSTRUCTION (number, form) {
        const struct instruction *instruction = &form->instructions[number];
        const char *type = type_names[instruction->type];
        int source = instruction->source;
        if (moves_vector(form, number, OPCODE_LOAD, pass)) {
            text_append(text, "%sx4 loaded%d[TURNS];\nFOR_EACH_TURN loaded%d[turn] = ", type,
                        source, source);
            open_access(text, form, "load", source);
            text_append(text, ");\n");
        } else if (moves_vector(form, number, OPCODE_STORE, pass)) {
            text_append(text, "%sx4 stored%d[TURNS];\n", type, source);
        }
    }
    FOR_EACH_INSTRUCTION (number, form)
        if (is_in_pass(form, number, pass))
            write_items(text, form, number);
    FOR_EACH_INSTRUCTION (number, form) {
        if (moves_vector(form, number, OPCODE_STORE, pass)) {
            text_append(text, "FOR_EACH_TURN if (EXISTS(turn)) ");
            open_access(text, form, "store", form->instructions[number].source);
            text_append(text, ", stored%d[turn]);\n", form->instructions[number].source);
        }
    }
}

static void write_opening(struct text *text, const struct form *form) {
    write_positions(text, form, AXIS_BATCH);
    write_positions(text, form, AXIS_ROW);
    FOR_EACH_INSTRUCTION (number, form)
        if (form->instructions[number].level == LEVEL_UNIFORM)
            write_value(text, form, number);
}

/* The dialect has no array parameters, so an anchor passes each result of each turn by itself. */
void write_finish(struct text *text, const struct form *form) {
    const char *const types[] = {
        type_names[dtypes[anchor_result_dtype(form->primitive, form->dtype)].type], "i32"};
    const char *width = form->width > 1 ? "x4" : "";
    int results = is_anchor(form->primitive) + is_pool(form->primitive);
    text_append(text, "FUNCTION void finish(index batch, index row, index column");
    for (int result = 0; result < results; result++)
        for (int turn = 0; turn < form->turns; turn++)
            text_append(text, ", %s%s result%d_%d", types[result], width, result, turn);
    text_append(text, ") {\n");
    for (int result = 0; result < results; result++) {
        text_append(text, "%s%s result%d[TURNS];\n", types[result], width, result);
        for (int turn = 0; turn < form->turns; turn++)
            text_append(text, "result%d[%d] = result%d_%d;\n", result, turn, result, turn);
    }
    write_opening(text, form);
    write_positions(text, form, AXIS_COLUMN);
    write_columns(text, form, 0);
    text_append(text, "}\n");
}

static void write_identity(struct text *text, int number, const struct instruction *reduce) {
    uint64_t bits = (uint64_t)reduction_identity(reduce->function, reduce->type).i64;
    const char *type = type_names[reduce->type];
    text_append(text, "%s v%d = %s_from_words(%" PRIu32 "u, %" PRIu32 "u);\n", type, number, type,
                (uint32_t)bits, (uint32_t)(bits >> 32));
}

/* The values of the row that are known after `stage` passes. */
static void write_row_values(struct text *text, const struct form *form, int stage) {
    FOR_EACH_INSTRUCTION (number, form) {
        const struct instruction *instruction = &form->instructions[number];
        if (instruction->level != LEVEL_ROW || instruction->opcode == OPCODE_STORE)
            continue;
        if (instruction->opcode != OPCODE_REDUCE) {
            if (instruction->stage == stage)
                write_value(text, form, number);
        } else if (instruction->stage == stage) {
            const char *type = type_names[instruction->type];
            text_append(text, "COMBINE_LANES(%s, v%d, %s_of_%s, exchanged_%s)\n", type, number,
                        functions[instruction->function].name, type, type);
        } else if (instruction->stage == stage + 1) {
            write_identity(text, number, instruction);
        }
    }
}

void write_passes(struct text *text, const struct form *form) {
    write_opening(text, form);
    for (int pass = 0; pass < form->pass_count; pass++) {
        write_row_values(text, form, pass);
        if (!form->resident || pass == 0) {
            text_append(text, form->resident ? "FIRST_ROUND;\n" : "FOR_EACH_ROUND {\n");
            write_positions(text, form, AXIS_COLUMN);
        }
        write_columns(text, form, pass);
        text_append(text, "%s", form->resident ? "" : "}\n");
    }
    write_row_values(text, form, form->pass_count);
    text_append(text, "if (in_range && lane == 0) {\n");
    FOR_EACH_INSTRUCTION (number, form)
        if (form->instructions[number].opcode == OPCODE_STORE &&
            form->instructions[number].level == LEVEL_ROW)
            write_store(text, form, &form->instructions[number]);
    text_append(text, "}\n");
}
