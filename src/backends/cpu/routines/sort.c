/* See kernels/routines/sort.kernel. */
#include "backends/cpu/routines/routines.h"

#include <string.h>

/* Merges ever longer runs, of which it keeps the first `kept` keys. Returns the array with those.
 */
static const int64_t *smallest_in_order(int64_t *keys, int64_t *spare, int64_t count,
                                        int64_t kept) {
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t pair = 0; pair < count; pair += 2 * run) {
            int64_t first = pair, second = smaller(pair + run, count), taken = smaller(run, kept);
            int64_t middle = smaller(first + taken, count), end = smaller(second + taken, count);
            for (int64_t to = pair; to < pair + kept && (first < middle || second < end); to++)
                spare[to] = second == end || (first < middle && keys[first] < keys[second])
                                ? keys[first++]
                                : keys[second++];
        }
        int64_t *merged = spare;
        spare = keys, keys = merged;
    }
    return keys;
}

static void sort_pieces(const struct job *job, int64_t task) {
    const int32_t *settings = job->group->operation.settings;
    const int64_t *sizes = job->group->anchor_inputs[0].sizes;
    int64_t whole = 1 << settings[ROUTINE_FIRST], kept = 1 << settings[ROUTINE_SECOND];
    int64_t pieces = divide_up(sizes[3], whole), width = job->group->anchor_inputs[1].sizes[3];
    int64_t end = smaller((task + 1) * (SORT_BLOCK / whole), sizes[2] * pieces);
    for (int64_t number = task * (SORT_BLOCK / whole); number < end; number++) {
        int64_t line = number / pieces, piece = number % pieces, keys[2][SORT_BLOCK];
        int64_t count = smaller(sizes[3] - piece * whole, whole);
        memcpy(keys[0], (const int64_t *)job->addresses[0] + line * sizes[3] + piece * whole,
               (size_t)count * sizeof(int64_t));
        const int64_t *sorted = smallest_in_order(keys[0], keys[1], count, kept);
        int64_t *output = (int64_t *)job->addresses[1] + line * width + piece * kept;
        for (int64_t i = 0; i < smaller(kept, width - piece * kept); i++)
            output[i] = i < count ? sorted[i] : INT64_MAX;
    }
}

struct block {
    int64_t line_start, first, count;
    int64_t first_count, blocks; /* the counts of its digits are `blocks` apart */
    const int64_t *keys;
};

static struct block block_of(const struct job *job, int64_t task) {
    int64_t length = job->group->anchor_inputs[0].sizes[3], blocks = divide_up(length, SORT_BLOCK);
    int64_t line = task / blocks, column = task % blocks * SORT_BLOCK,
            first = line * length + column;
    return (struct block){line * length,
                          first,
                          smaller(length - column, SORT_BLOCK),
                          line * RADIX * blocks + task % blocks,
                          blocks,
                          (const int64_t *)job->addresses[0] + first};
}

static uint32_t digit_of(const struct job *job, int64_t key) {
    const int32_t *settings = job->group->operation.settings;
    uint32_t value = (uint32_t)(key >> KEY_SHIFT) - (uint32_t)settings[ROUTINE_SECOND];
    return (value >> settings[ROUTINE_FIRST]) % RADIX;
}

static void rank_digits(const struct job *job, int64_t task) {
    struct block block = block_of(job, task);
    int16_t *order = (int16_t *)job->addresses[1] + block.first;
    int16_t *ends = (int16_t *)job->addresses[2] + task * RADIX;
    int counts[RADIX] = {0}, next[RADIX];
    for (int i = 0; i < block.count; i++)
        counts[digit_of(job, block.keys[i])]++;
    for (int digit = 0, end = 0; digit < RADIX; digit++) {
        next[digit] = end;
        ends[digit] = (int16_t)(end += counts[digit]);
        ((int32_t *)job->addresses[3])[block.first_count + digit * block.blocks] = counts[digit];
    }
    for (int i = 0; i < block.count; i++)
        order[next[digit_of(job, block.keys[i])]++] = (int16_t)i;
}

static void move_keys(const struct job *job, int64_t task) {
    struct block block = block_of(job, task);
    const int16_t *order = (const int16_t *)job->addresses[1] + block.first;
    const int16_t *ends = (const int16_t *)job->addresses[2] + task * RADIX;
    const uint32_t *totals = (const uint32_t *)job->addresses[3] + block.first_count;
    int64_t *line = (int64_t *)job->addresses[4] + block.line_start;
    for (int digit = 0, place = 0; digit < RADIX; digit++)
        for (; place < ends[digit]; place++)
            line[totals[digit * block.blocks] - (uint32_t)(ends[digit] - place)] =
                block.keys[order[place]];
}

ag_status run_sort(const struct job *job) {
    enum primitive primitive = job->group->operation.primitive;
    return run_tasks(job, primitive == PRIMITIVE_SORT_PIECES   ? sort_pieces
                          : primitive == PRIMITIVE_RANK_DIGITS ? rank_digits
                                                               : move_keys);
}
