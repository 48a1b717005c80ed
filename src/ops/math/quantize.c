#include "ops/math/quantize.h"

#include "ops/core/creation.h"
#include "ops/core/pointwise.h"
#include "ops/core/reductions.h"
#include "ops/core/views.h"
#include "ops/indexing/reordering.h"
#include "stream/stream.h"

#include <inttypes.h>

enum { WITHIN_GROUP = 1 << 1 };

/* A group of zeros has a scale of zero, and any codes will do for it. */
static const struct view *in_steps(struct frame *frame, const struct view *values,
                                   const struct view *step) {
    return OP(frame, div, values, OP(frame, where, OP(frame, eq, step, REAL(0)), REAL(1), step));
}

/* The values of the 16 codes come from the decoder itself. */
static const struct view *nearest_codes(struct frame *frame, const struct view *values,
                                        enum format format) {
    static const uint8_t every_code[] = {0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef};
    struct stream *stream = view_stream(values);
    struct packed codes = {format,
                           1,
                           16,
                           op_from_host(frame, stream, AG_UINT8, SIZES(8), every_code),
                           op_full(frame, stream, AG_FLOAT32, SIZES(1), REAL(1)),
                           16};
    const struct view *table = op_unpack(frame, &codes, AG_FLOAT32);
    const struct view *distances =
        OP(frame, abs, OP(frame, sub, op_unsqueeze(frame, values, -1), table));
    return op_reduce(frame, REDUCE_ARGMIN, distances, 1 << 2);
}

static const struct view *as_nibbles(struct frame *frame, const struct view *codes) {
    codes = op_reshape(frame, op_cast(frame, codes, AG_UINT8), SIZES(view_count(codes) / 2, 2));
    return OP(frame, add_scaled, op_slice(frame, codes, (struct slice){1, 1}),
              op_slice(frame, codes, (struct slice){1, 0}), INTEGER(16));
}

static void quantize_groups(struct frame *frame, const struct view *groups, struct packed *packed) {
    if (packed->format == FORMAT_INT4) {
        const struct view *least = op_reduce(frame, REDUCE_MINIMUM, groups, WITHIN_GROUP);
        const struct view *most = op_reduce(frame, REDUCE_MAXIMUM, groups, WITHIN_GROUP);
        const struct view *step = OP(frame, div, OP(frame, sub, most, least), REAL(15));
        const struct view *pair[] = {step, OP(frame, add_scaled, least, step, REAL(8))};
        packed->scales = op_concatenate(frame, pair, 2, 1);
        packed->bytes = as_nibbles(
            frame, OP(frame, round, in_steps(frame, OP(frame, sub, groups, least), step)));
        return;
    }
    packed->scales = op_reduce(frame, REDUCE_MAXIMUM, OP(frame, abs, groups), WITHIN_GROUP);
    if (packed->format == FORMAT_INT8) {
        packed->scales = OP(frame, div, packed->scales, REAL(127));
        const struct view *codes = OP(frame, round, in_steps(frame, groups, packed->scales));
        packed->bytes = op_cast(frame, op_cast(frame, codes, AG_INT32), AG_UINT8);
        return;
    }
    groups = in_steps(frame, groups, packed->scales);
    if (!frame_failed(frame))
        packed->bytes = as_nibbles(frame, nearest_codes(frame, groups, packed->format));
}

struct packed op_quantize(struct frame *frame, const struct view *weight, enum format format,
                          int64_t group) {
    const int64_t *sizes = weight->layout.sizes;
    struct packed packed = {format, .bytes = &failed_view, .scales = &failed_view, .group = group};
    if (frame_failed(frame) || !frame_require_float(frame, weight, "weight"))
        return packed;
    if (format > FORMAT_INT8)
        frame_reject(frame, "it makes nf4, fp4, int4 or int8, and not %s", formats[format].name);
    else if (weight->layout.rank != 2 || sizes[1] % SHORT_BUNDLE != 0)
        frame_reject(frame, "the weight must be a matrix with a multiple of %d columns, not %s",
                     SHORT_BUNDLE, shape_text(&weight->layout).text);
    else if (group <= 0 || group % SHORT_BUNDLE != 0 || view_count(weight) % group != 0)
        frame_reject(frame,
                     "the group must be a multiple of %d that divides %" PRId64 ", not %" PRId64,
                     SHORT_BUNDLE, view_count(weight), group);
    if (frame_failed(frame))
        return packed;
    packed.rows = sizes[0], packed.columns = sizes[1];
    quantize_groups(frame,
                    op_reshape(frame, op_cast(frame, weight, AG_FLOAT32),
                               SIZES(view_count(weight) / group, group)),
                    &packed);
    return packed;
}
