/* A GPU that draws a screen is reset if one submission holds it for too long: two seconds on
 * Windows, and less than that on some Macs. So the length of each launch is predicted from its
 * kernel's measured speed, and one that is too long is made a range of workgroups at a time. No
 * value depends on where it is cut. */
#include "backends/gpu/parts.h"

#include "base/arithmetic.h"
#include "base/system.h"

/* A launch is noticeable, or long, from these fractions of the longest. */
enum { NOTICEABLE = 128, LONG = 4 };

double work_of(const struct profile *profile, const struct group *group) {
    struct summation sizes = group_summation(group);
    const int32_t *window = group->operation.window.size;
    double each = 2.0 * (double)sizes.depth + group->instruction_count +
                  (is_pool(group->operation.primitive) ? (double)window[0] * window[1] : 0);
    double batches = sizes.depth ? (double)sizes.batches : 1; /* splits share their points */
    return batches * (double)sizes.rows * (double)sizes.columns * each +
           profile->work_per_byte * (double)group_bytes_moved(group);
}

ag_status make_time_for(struct gpu *gpu, double seconds) {
    if (gpu->unsubmitted_seconds + seconds > gpu->longest_seconds)
        TRY(gpu_submit(&gpu->backend, NULL));
    gpu->unsubmitted_seconds += seconds;
    return AG_OK;
}

static double seconds_for(const struct gpu *gpu, const struct paced_launch *launch) {
    double assumed = gpu->backend.profile.assumed_speed;
    return launch->work / (launch->pace->speed > 0 ? launch->pace->speed : assumed);
}

/* With fewer workgroups than cores, a part would be no shorter. */
static int64_t next_part(const struct gpu *gpu, const struct paced_launch *launch, int64_t left) {
    double share = gpu->longest_seconds / seconds_for(gpu, launch);
    int64_t count = share < 1 ? (int64_t)(share * (double)launch->workgroups) : left;
    count = smaller(larger(count, gpu->limits.cores), left);
    return count > MAX_GRID_SIDE && count < launch->workgroups ? count - count % MAX_GRID_SIDE
                                                               : count;
}

static ag_status launch_in_timed_parts(struct gpu *gpu, const struct paced_launch *launch) {
    TRY(gpu_wait(&gpu->backend));
    for (int64_t first = 0, count; first < launch->workgroups; first += count) {
        count = next_part(gpu, launch, launch->workgroups - first);
        double start = clock_seconds();
        ag_status status = launch->launch_part(gpu, launch->context, first, count);
        TRY(first ? break_on_failure(gpu, status) : status); /* its output would be half new */
        TRY(gpu_wait(&gpu->backend));
        if (count < first && first + count == launch->workgroups)
            break; /* a remnant's time may be all latency */
        launch->pace->speed =
            launch->work * (double)count / (double)launch->workgroups / (clock_seconds() - start);
    }
    return AG_OK;
}

/* Timing leaves the device idle for a moment, which only a long launch can afford every time. A
 * kernel's first launch is often slow, so the others are timed again, ever more rarely. */
static bool is_timed(const struct gpu *gpu, struct pace *pace, double seconds) {
    if (seconds * NOTICEABLE < gpu->longest_seconds)
        return false;
    uint64_t earlier = pace->noticeable_launches++;
    return seconds * LONG > gpu->longest_seconds || (earlier & (earlier - 1)) == 0;
}

ag_status launch_at_pace(struct gpu *gpu, const struct paced_launch *launch) {
    double seconds = seconds_for(gpu, launch);
    if (is_timed(gpu, launch->pace, seconds))
        return launch_in_timed_parts(gpu, launch);
    TRY(make_time_for(gpu, seconds));
    return launch->launch_part(gpu, launch->context, 0, launch->workgroups);
}
