#include "backends/cpu/tile_memory.h"

#include "base/arithmetic.h"

#include <string.h>

int64_t *trace_paths(struct path paths[AXIS_COUNT], const struct domain *domain,
                     const struct operand *operand, int64_t *words) {
    struct domain own = *domain;
    int64_t strides[MAX_DOMAIN_RANK];
    memcpy(strides, operand->strides, sizeof strides);
    domain_simplify(&own, (int64_t *[]){strides}, 1);
    for (int axis = 0, d = 0; axis < AXIS_COUNT; axis++) {
        int first = d;
        while (d < own.rank && own.axes[d] == axis)
            d++;
        int rank = (int)larger(d - first, 1);
        paths[axis] = (struct path){rank, words, words + rank};
        for (int i = 0; i < rank; i++) {
            words[i] = d > first ? own.sizes[first + i] : 1;
            words[rank + i] = d > first ? strides[first + i] : 0;
        }
        words += (ptrdiff_t)2 * rank;
    }
    return words;
}

/* Evenly spaced elements of a path, and how often they repeat along its next dimension. */
struct run {
    int64_t offset, length, stride, repeats, repeat_stride;
};

static inline struct run run_at(const struct path *path, int64_t position, int64_t remaining) {
    int last = path->rank - 1;
    struct run run = {position * path->strides[0], remaining, path->strides[last], 1, 0};
    if (last == 0)
        return run;
    int64_t within = position % path->sizes[last];
    run.offset = within * run.stride;
    run.length = smaller(remaining, path->sizes[last] - within);
    position /= path->sizes[last];
    for (int d = last - 1; d >= 0; d--) {
        int64_t index = d > 0 ? position % path->sizes[d] : position;
        run.offset += index * path->strides[d];
        if (d == last - 1 && within == 0 && remaining >= 2 * run.length) {
            run.repeats = smaller(remaining / run.length, path->sizes[d] - index);
            run.repeat_stride = path->strides[d];
        }
        position = d > 0 ? position / path->sizes[d] : 0;
    }
    return run;
}

enum direction { LOADING, STORING, COUNTING };

struct move {
    const struct job *job;
    enum direction direction;
    int operand;
    char *values;
    int64_t count;
    const void *borrowed;
};

static inline void move_region(struct move *move, int64_t held, int64_t offset,
                               struct region region) {
    if (region.pitch == region.length && region.line_stride == region.length * region.stride) {
        region.length *= region.lines;
        region.lines = 1;
    }
    const struct pointwise_loops *loops = move->job->cpu->loops->pointwise;
    if (move->direction == COUNTING) {
        loops->ramp((int64_t *)move->values + held, offset, &region);
        return;
    }
    ag_dtype dtype = move->job->group->operands[move->operand].dtype;
    char *memory = move->job->addresses[move->operand] + offset * dtypes[dtype].size;
    char *values = move->values + held * type_size(dtypes[dtype].type);
    if (move->direction == STORING)
        loops->store[dtype](values, memory, &region);
    else if (region.length == move->count && region.stride == 1 &&
             move->job->launcher->operands[move->operand].borrowable)
        move->borrowed = memory;
    else
        loops->load[dtype](values, memory, &region);
}

/* A register holds a tile as lines: the rows, or if the tile runs down, the columns. */
static inline void move_tile(struct move *move, const struct tile *tile) {
    const struct path *paths = move->job->launcher->operands[move->operand].paths;
    const struct path *outer = &paths[tile->down ? AXIS_COLUMN : AXIS_ROW];
    const struct path *inner = &paths[tile->down ? AXIS_ROW : AXIS_COLUMN];
    int64_t first_line = tile->down ? tile->column : tile->row;
    int64_t lines = tile->down ? tile->columns : tile->rows;
    int64_t first = tile->down ? tile->row : tile->column;
    int64_t length = tile->down ? tile->rows : tile->columns;
    int64_t base = run_at(&paths[AXIS_BATCH], tile->batch, 1).offset;
    move->count = lines * length;

    for (int64_t line = 0; line < lines;) {
        struct run across = run_at(outer, first_line + line, lines - line);
        for (int64_t done = 0; done < length;) {
            struct run along = run_at(inner, first + done, length - done);
            struct region region = {across.length, across.stride, along.length, along.stride,
                                    length};
            if (across.length == 1)
                region = (struct region){along.repeats, along.repeat_stride, along.length,
                                         along.stride, along.length};
            move_region(move, line * length + done, base + across.offset + along.offset, region);
            done += along.length * (across.length == 1 ? along.repeats : 1);
        }
        line += across.length;
    }
}

const void *tile_load(const struct job *job, int operand, const struct tile *tile, void *values) {
    struct move move = {job, LOADING, operand, values, 0, NULL};
    move_tile(&move, tile);
    return move.borrowed ? move.borrowed : values;
}

void tile_store(const struct job *job, int operand, const struct tile *tile, const void *values) {
    move_tile(&(struct move){job, STORING, operand, (char *)values, 0, NULL}, tile);
}

void tile_offsets(const struct job *job, int operand, const struct tile *tile, int64_t *offsets) {
    move_tile(&(struct move){job, COUNTING, operand, (char *)offsets, 0, NULL}, tile);
}
