/* Short measurements. Operands grow until one call is long enough to hide the cost of starting it,
 * so a fast device gets large ones and a slow one is not kept for long. */
#include "doctor/doctor.h"

#include "base/arithmetic.h"
#include "base/system.h"
#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/math/matmul.h"

#include <math.h>

enum { FEWEST_CALLS = 3, MEMORY_IN_OPERANDS = 16 };
static const double long_call_seconds = 0.006, timing_seconds = 0.04;

/* An operation on two square float32 matrices. */
struct probe {
    void (*run)(struct frame *, const struct view *first, const struct view *second);
    int64_t first_side, last_side;
    double (*amount)(double side);
};

static void multiply(struct frame *frame, const struct view *left, const struct view *right) {
    op_matmul(frame, left, right);
}

static double bytes_of_copy(double side) { return 2 * side * side * sizeof(float); }

static double flops_of_product(double side) { return 2 * side * side * side; }

static const struct probe copying = {op_copy_into, 1024, 16384, bytes_of_copy};
static const struct probe multiplying = {multiply, 128, 4096, flops_of_product};

/* A matrix to time. Its values vary, since a GPU may compress those that do not. */
static const struct view *matrix(struct frame *frame, struct stream *stream, int64_t side) {
    const struct layout square = {2, 0, {side, side}, {side, 1}};
    struct frame inner;
    const struct view *result = op_empty(frame, stream, AG_FLOAT32, &square);
    frame_open(&inner, frame->name); /* so that the ramp is released, and takes no memory */
    if (!frame_failed(frame))
        OP_INTO(&inner, result, mul, op_arange(&inner, stream, AG_FLOAT32, &square), REAL(1e-9));
    return frame_check(frame, frame_close(&inner), result);
}

static ag_status time_call(const struct probe *probe, struct stream *stream,
                           const struct view *first, const struct view *second, double *seconds) {
    double start = clock_seconds();
    struct frame frame;
    frame_open(&frame, "doctor");
    probe->run(&frame, first, second);
    ag_status status = frame_failed(&frame) ? AG_OK : stream_wait(stream);
    *seconds = clock_seconds() - start;
    TRY(frame_close(&frame));
    return status;
}

/* Finds the shortest of several calls. The first, which compiles, is not counted. */
static ag_status time_side(const struct probe *probe, struct stream *stream, int64_t side,
                           double *shortest) {
    struct frame frame;
    frame_open(&frame, "doctor");
    const struct view *first = matrix(&frame, stream, side), *second = matrix(&frame, stream, side);
    double seconds = 0, total = 0;
    ag_status status =
        frame_failed(&frame) ? frame.status : time_call(probe, stream, first, second, &seconds);
    *shortest = INFINITY;
    for (int calls = 0; status == AG_OK && (calls < FEWEST_CALLS || total < timing_seconds);
         calls++) {
        status = time_call(probe, stream, first, second, &seconds);
        *shortest = fmin(*shortest, seconds);
        total += seconds;
    }
    frame_close(&frame);
    return status;
}

/* The rate is the largest size's, since a smaller one may fit in a cache. */
static ag_status measure(const struct probe *probe, struct stream *stream, double *rate) {
    const struct backend *backend = stream_backend(stream);
    int64_t most_bytes =
        smaller(backend->memory_bytes / MEMORY_IN_OPERANDS, backend->largest_allocation);
    for (int64_t side = probe->first_side;; side *= 2) {
        double seconds;
        struct failure failure;
        failure_capture(&failure, time_side(probe, stream, side, &seconds));
        ag_status emptied = stream_empty_cache(stream);
        if (failure.status == AG_OUT_OF_MEMORY && side > probe->first_side)
            return AG_OK; /* other programs hold the memory, which is no fault of the device */
        if (failure.status != AG_OK)
            return failure_raise(&failure);
        TRY(emptied);
        *rate = probe->amount((double)side) / seconds;
        int64_t next_bytes = 4 * side * side * (int64_t)sizeof(float);
        if (seconds >= long_call_seconds || side == probe->last_side || next_bytes > most_bytes)
            return AG_OK;
    }
}

ag_status measure_rates(struct stream *stream, struct rates *rates) {
    int64_t fallbacks = stream_statistic(stream, AG_CPU_FALLBACKS);
    TRY(measure(&copying, stream, &rates->bytes_per_second));
    TRY(measure(&multiplying, stream, &rates->matmul_flops));
    if (stream_statistic(stream, AG_CPU_FALLBACKS) != fallbacks) /* these are not its own rates */
        return FAIL(AG_DEVICE_FAILURE,
                    "its driver refused the kernel for a copy or a matmul, which "
                    "the CPU ran instead; update the driver");
    return AG_OK;
}
