#include "routes/routes.h"

#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/reductions.h"

#include <math.h>

/* Counts the elements for which x - x is 0, in units of 2^40. That takes infinity and NaN, bytes,
 * 64-bit integers, shared memory, and copies both ways. */
ag_status self_test(struct stream *stream) {
    enum { COUNT = 1001 };
    const int64_t unit = (int64_t)1 << 40;
    float values[COUNT] = {INFINITY, -INFINITY, NAN, 1.5f};
    int64_t total = 0;

    struct frame frame;
    frame_open(&frame, "self-test");
    const struct view *x =
        op_from_host(&frame, stream, AG_FLOAT32, &(struct layout){1, 0, {COUNT}, {1}}, values);
    const struct view *finite = OP(&frame, eq, OP(&frame, sub, x, x), REAL(0));
    op_to_host(
        &frame, &total,
        op_reduce(&frame, REDUCE_SUM, OP(&frame, mul, finite, INTEGER(unit)), EVERY_DIMENSION));
    TRY(frame_close(&frame));
    if (total != (COUNT - 3) * unit)
        return FAIL(AG_DEVICE_FAILURE, "%s gave a wrong result in its self-test; update its driver",
                    stream_backend(stream)->description);
    return AG_OK;
}
