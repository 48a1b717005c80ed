#include "backends/cpu/machine.h"

#include "backends/cpu/tile_memory.h"
#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

static bool can_borrow(const struct group *group, const struct operand *operand) {
    for (int i = 0; i < group->operand_count; i++)
        if (group->operands[i].written && group->operands[i].slot == operand->slot)
            return false;
    return dtypes[operand->dtype].size == type_size(dtypes[operand->dtype].type);
}

struct launcher *machine_prepare(const struct group *group) {
    size_t path_words = (size_t)2 * (group->domain.rank + AXIS_COUNT) * group->operand_count;
    struct launcher *launcher =
        malloc(sizeof *launcher + (size_t)group->operand_count * sizeof(struct cpu_operand) +
               (path_words + (size_t)group->instruction_count) * sizeof(int64_t));
    if (!launcher)
        return NULL;
    launcher->group = group;
    launcher->rows = domain_count(&group->domain, AXIS_ROW);
    launcher->columns = domain_count(&group->domain, AXIS_COLUMN);

    int64_t *words = (int64_t *)&launcher->operands[group->operand_count];
    for (int i = 0; i < group->operand_count; i++) {
        words =
            trace_paths(launcher->operands[i].paths, &group->domain, &group->operands[i], words);
        launcher->operands[i].borrowable = can_borrow(group, &group->operands[i]);
    }
    /* A machine is its values, its temporary, and its registers. The spare line after each keeps
     * them from competing for the same sets of the cache. */
    int64_t bytes = round_up(group->instruction_count * (int64_t)sizeof(void *), CACHE_LINE) +
                    TILE * (int64_t)sizeof(int64_t);
    for (int number = 0; number < group->instruction_count; number++) {
        words[number] = bytes;
        if (group->instructions[number].opcode != OPCODE_STORE)
            bytes += TILE * type_size(group->instructions[number].type) + CACHE_LINE;
    }
    launcher->register_offsets = words;
    launcher->machine_bytes = bytes;
    return launcher;
}

static void *register_of(const struct machine *machine, int number) {
    return machine->registers + machine->job->launcher->register_offsets[number];
}

static void copy_region(const struct machine *machine, enum type type, void *to, const void *from,
                        const struct region *region) {
    machine->job->cpu->loops->pointwise->load[type_dtype(type)](to, from, region);
}

static void fill_register(struct machine *machine, int number, union scalar value, int64_t count) {
    void *values = register_of(machine, number);
    copy_region(machine, machine->job->group->instructions[number].type, values, &value,
                &(struct region){.lines = 1, .length = count});
    machine->values[number] = values;
}

void machine_start(struct machine *machine, const struct job *job, int thread) {
    const struct launcher *launcher = job->launcher;
    char *bytes = job->cpu->workspaces[thread].bytes;
    *machine = (struct machine){.job = job,
                                .values = (const void **)bytes,
                                .registers = bytes,
                                .temporary =
                                    bytes + launcher->register_offsets[0] - TILE * sizeof(int64_t),
                                .scratch = job_scratch(job, thread)};
    for (int number = 0; number < job->group->instruction_count; number++) {
        const struct instruction *instruction = &job->group->instructions[number];
        if (instruction->opcode == OPCODE_SCALAR)
            fill_register(machine, number, job->scalars[instruction->source],
                          smaller(launcher->rows * launcher->columns, TILE));
    }
}

static apply_loop *loop_of(const struct machine *machine, const struct instruction *instruction) {
    enum type type = machine->job->group->instructions[instruction->arguments[0]].type;
    return machine->job->cpu->loops->pointwise->apply[instruction->function][type];
}

/* Combines `count` lines of `width` values into `total`, by halves, which keeps sums accurate. */
static void fold_lines(const struct machine *machine, const struct instruction *reduce, char *total,
                       const char *lines, int64_t count, int64_t width) {
    apply_loop *combine = loop_of(machine, reduce);
    int64_t line_bytes = width * type_size(reduce->type);
    for (; count > 0; count /= 2, lines = machine->temporary) {
        const char *last = lines + (count - 1) * line_bytes;
        if (count % 2)
            combine(total, total, last, last, width);
        if (count > 1)
            combine(machine->temporary, lines, lines + count / 2 * line_bytes, lines,
                    count / 2 * width);
    }
}

static void reduce_tile(struct machine *machine, int number, const struct tile *tile) {
    const struct instruction *reduce = &machine->job->group->instructions[number];
    const char *terms = machine->values[reduce->arguments[0]];
    char *totals = register_of(machine, number);
    int size = type_size(reduce->type);
    if (tile->down)
        fold_lines(machine, reduce, totals, terms, tile->columns, tile->rows);
    for (int64_t row = 0; row < tile->rows && !tile->down; row++)
        fold_lines(machine, reduce, totals + row * size, terms + row * tile->columns * size,
                   tile->columns, 1);
}

/* The offsets at which an operand is indexed, with -1 for those out of range. True if none is. */
static bool index_tile(const struct machine *machine, int number, const struct tile *tile,
                       const int64_t *indices, int64_t *offsets) {
    const struct operand *operand = &machine->job->group->operands[number];
    bool all_valid = true;
    tile_offsets(machine->job, number, tile, offsets);
    for (int64_t i = 0; i < tile->rows * tile->columns; i++) {
        bool valid = indices[i] >= 0 && indices[i] < operand->indexed_extent;
        offsets[i] = valid ? offsets[i] + indices[i] * operand->indexed_stride : -1;
        all_valid &= valid;
    }
    return all_valid;
}

static void set_flag(const struct job *job, const struct instruction *instruction) {
    if (instruction->flag)
        atomic_store((atomic_int *)job->addresses[instruction->flag - 1], 1);
}

static void gather_tile(struct machine *machine, const struct instruction *gather,
                        const struct tile *tile, void *values) {
    const struct job *job = machine->job;
    if (!index_tile(machine, gather->source, tile, machine->values[gather->arguments[0]],
                    machine->temporary))
        set_flag(job, gather);
    job->cpu->loops->pointwise->gather[job->group->operands[gather->source].dtype](
        values, job->addresses[gather->source], machine->temporary, tile->rows * tile->columns);
}

static void check_tile(struct machine *machine, const struct instruction *check,
                       const struct tile *tile, int64_t *checked) {
    const int64_t *indices = machine->values[check->arguments[0]];
    if (!index_tile(machine, check->source, tile, indices, checked))
        set_flag(machine->job, check);
    for (int64_t i = 0; i < tile->rows * tile->columns; i++) /* the flag's offsets are 0 */
        checked[i] = checked[i] < 0 ? -1 : indices[i];
}

static void scatter_tile(struct machine *machine, const struct instruction *store,
                         const struct tile *tile) {
    const struct job *job = machine->job;
    index_tile(machine, store->source, tile, machine->values[store->arguments[1]],
               machine->temporary);
    job->cpu->loops->pointwise->scatter[job->group->operands[store->source].dtype](
        machine->values[store->arguments[0]], job->addresses[store->source], machine->temporary,
        tile->rows * tile->columns);
}

static void execute(struct machine *machine, int number, const struct tile *tile) {
    const struct instruction *instruction = &machine->job->group->instructions[number];
    const void *arguments[MAX_INPUTS] = {0};
    for (int i = 0; i < MAX_INPUTS && instruction->argument_count; i++)
        arguments[i] =
            machine->values[instruction->arguments[i < instruction->argument_count ? i : 0]];
    void *values = register_of(machine, number);
    machine->values[number] = values;

    const int64_t rows = tile->rows, columns = tile->columns;
    switch (instruction->opcode) {
    case OPCODE_LOAD:
        machine->values[number] = tile_load(machine->job, instruction->source, tile, values);
        break;
    case OPCODE_STORE:
        if (instruction->argument_count > 1)
            scatter_tile(machine, instruction, tile);
        else
            tile_store(machine->job, instruction->source, tile, arguments[0]);
        break;
    case OPCODE_RAMP:
        tile_offsets(machine->job, instruction->source, tile, values);
        break;
    case OPCODE_CHECK:
        check_tile(machine, instruction, tile, values);
        break;
    case OPCODE_GATHER:
        gather_tile(machine, instruction, tile, values);
        break;
    case OPCODE_ANCHOR:
        if (rows == 1 || machine->results.pitch == columns)
            machine->values[number] = machine->results.values[instruction->source];
        else
            copy_region(machine, instruction->type, values,
                        machine->results.values[instruction->source],
                        &(struct region){rows, machine->results.pitch, columns, 1, columns});
        break;
    case OPCODE_SPREAD:
        copy_region(machine, instruction->type, values, arguments[0],
                    tile->down ? &(struct region){columns, 0, rows, 1, rows}
                               : &(struct region){rows, 1, columns, 0, columns});
        break;
    case OPCODE_REDUCE:
        reduce_tile(machine, number, tile);
        break;
    default:
        loop_of(machine, instruction)(values, arguments[0], arguments[1], arguments[2],
                                      rows * columns);
    }
}

void machine_run_pass(struct machine *machine, const struct tile *tile, int pass, bool retained) {
    const struct group *group = machine->job->group;
    unsigned bit = 1u << pass, considered = retained ? 2 * bit - 1 : bit;
    for (int number = 0; number < group->instruction_count; number++)
        if ((group->instructions[number].passes & considered) == bit)
            execute(machine, number, tile);
}

static struct tile rows_of(const struct tile *tile) {
    return (struct tile){tile->batch, tile->row, tile->rows, 0, 1, true};
}

void machine_run_stage(struct machine *machine, const struct tile *tile, int stage) {
    const struct group *group = machine->job->group;
    struct tile rows = rows_of(tile);
    for (int number = 0; number < group->instruction_count; number++) {
        const struct instruction *next = &group->instructions[number];
        if (next->opcode == OPCODE_REDUCE) {
            if (next->stage == stage + 1)
                fill_register(machine, number, reduction_identity(next->function, next->type),
                              tile->rows);
        } else if (next->level == LEVEL_ROW && next->stage == stage &&
                   next->opcode != OPCODE_STORE) {
            execute(machine, number, &rows);
        }
    }
}

void machine_store_rows(struct machine *machine, const struct tile *tile) {
    const struct group *group = machine->job->group;
    struct tile rows = rows_of(tile);
    for (int number = 0; number < group->instruction_count; number++)
        if (group->instructions[number].opcode == OPCODE_STORE &&
            group->instructions[number].level == LEVEL_ROW)
            execute(machine, number, &rows);
}

void machine_finish(struct machine *machine, const struct tile *block, struct results results) {
    int64_t columns = smaller(block->columns, TILE), rows = TILE / columns;
    const struct operation *operation = &machine->job->group->operation;
    int size = dtypes[anchor_result_dtype(operation->primitive, operation->dtype)].size;
    machine->results.pitch = results.pitch;
    for (int64_t row = 0; row < block->rows; row += rows) {
        for (int64_t column = 0; column < block->columns; column += columns) {
            for (int i = 0; i < LENGTH(results.values) && results.values[i]; i++)
                machine->results.values[i] =
                    (const char *)results.values[i] + (row * results.pitch + column) * size;
            struct tile tile = {block->batch,
                                block->row + row,
                                smaller(rows, block->rows - row),
                                block->column + column,
                                smaller(columns, block->columns - column),
                                false};
            machine_run_pass(machine, &tile, 0, false);
        }
    }
}
