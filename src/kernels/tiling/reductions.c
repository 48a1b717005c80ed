#include "kernels/tiling.h"

#include "base/arithmetic.h"

enum { THREAD_SHIFT = 8 };
_Static_assert(1 << THREAD_SHIFT == WORKGROUP_THREADS, "the logarithm of the workgroup's size");

int lane_shift_for(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                   bool down_columns) {
    const struct profile *profile = limits->profile;
    /* With rows to spare, a lane takes more terms, and fewer lanes need combining. */
    bool is_busy =
        rows >= (int64_t)limits->cores *
                    (down_columns ? profile->enough_rows_down_columns : profile->enough_rows);
    bool is_large =
        rows >= profile->large_reduction_rows && terms >= profile->large_reduction_terms;
    int wanted =
        log2_up(divide_up(terms, is_busy ? profile->busy_lane_terms : profile->lane_terms));
    int neighbours = is_large  ? profile->large_neighbours_shift
                     : is_busy ? profile->busy_neighbours_shift
                               : profile->neighbours_shift;
    return (int)smaller(wanted,
                        THREAD_SHIFT - (down_columns ? smaller(log2_up(rows), neighbours) : 0));
}

int splits_of_reduction(const struct gpu_limits *limits, int64_t rows, int64_t terms,
                        bool down_columns) {
    int shift = lane_shift_for(limits, rows, terms, down_columns);
    int64_t rounds = divide_up(terms, (int64_t)4 << shift);
    int64_t workgroups = divide_up(rows, WORKGROUP_THREADS >> shift);
    int64_t splits = 1;
    const struct profile *profile = limits->profile;
    if (workgroups < (int64_t)limits->cores * profile->split_below_workgroups &&
        rounds > profile->split_above_rounds)
        splits = smaller(rounds / profile->split_rounds,
                         (int64_t)limits->cores * profile->split_workgroups / workgroups);
    return (int)larger(splits, divide_up(rounds, MAX_ROUNDS));
}
