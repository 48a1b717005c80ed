/* Moving windows over images. */
#include "kernels/cpu/simd.h"

#include "base/arithmetic.h"

#include <math.h>
#include <string.h>

/* Along one dimension: the positions of a patch at which a tap is inside the image. */
struct reach {
    int64_t first, count; /* counted from the patch's edge */
    int64_t coordinate;   /* in the image, at the first of them */
};

ALWAYS_INLINE struct reach reach_of(const struct window *window, int axis, int64_t tap,
                                    int64_t start, int64_t length, int64_t extent) {
    int64_t stride = window->stride[axis];
    int64_t origin = start * stride + tap * window->dilation[axis] - window->padding[axis];
    if (origin >= 0 && origin + (length - 1) * stride < extent)
        return (struct reach){0, length, origin};
    int64_t first = divide_up(larger(-origin, 0), stride);
    int64_t end = smaller(divide_up(larger(extent - origin, 0), stride), length);
    return (struct reach){first, larger(end - first, 0), origin + first * stride};
}

ALWAYS_INLINE void move_run(bool folding, float *line, float *image, int64_t count,
                            int64_t stride) {
    int64_t i = 0;
    for (; stride == 1 && i + LANES <= count; i += LANES) {
        if (folding)
            vector_store(image + i, vector_add(vector_load(image + i), vector_load(line + i)));
        else
            vector_store(line + i, vector_load(image + i));
    }
#pragma GCC unroll 1
    for (; i < count; i++) {
        if (folding)
            image[i * stride] += line[i];
        else
            line[i] = image[i * stride];
    }
}

ALWAYS_INLINE void move_tap(bool folding, float *line, int64_t line_step, float *image,
                            const struct planes *planes, int64_t width, int64_t rows,
                            int64_t row_stride, int64_t count, int64_t stride) {
    for (int64_t channel = 0; channel < planes->channels; channel++) {
        float *to = line + channel * line_step, *from = image + channel * planes->channel_stride;
        for (int64_t row = 0; row < rows; row++, to += width, from += row_stride)
            move_run(folding, to, from, count, stride);
    }
}

ALWAYS_INLINE void move_windows(bool folding, float *lines, int64_t pitch,
                                const struct planes *given, const struct window *window,
                                const struct patch *patch) {
    const struct planes planes = *given; /* so that the stores below cannot seem to change it */
    int64_t line_step = (int64_t)window->size[0] * window->size[1] * pitch;
    int64_t row_stride = window->stride[0] * planes.y_stride;
    int64_t stride = window->stride[1] * planes.x_stride;
    for (int64_t tap_y = 0; tap_y < window->size[0]; tap_y++) {
        struct reach down = reach_of(window, 0, tap_y, patch->y, patch->height, planes.height);
        for (int64_t tap_x = 0; tap_x < window->size[1]; tap_x++, lines += pitch) {
            struct reach across = reach_of(window, 1, tap_x, patch->x, patch->width, planes.width);
            if (!folding && (down.count < patch->height || across.count < patch->width))
                for (int64_t channel = 0; channel < planes.channels; channel++)
                    memset(lines + channel * line_step, 0,
                           (size_t)(patch->height * patch->width) * sizeof(float));
            if (down.count == 0 || across.count == 0)
                continue;
            float *line = lines + down.first * patch->width + across.first;
            float *image = planes.data + down.coordinate * planes.y_stride +
                           across.coordinate * planes.x_stride;
            /* Runs are short, so whole vectors get loops without the tests for a remainder. */
            if (stride == 1 && across.count == LANES)
                move_tap(folding, line, line_step, image, &planes, patch->width, down.count,
                         row_stride, LANES, 1);
            else if (stride == 1 && across.count % LANES == 0)
                move_tap(folding, line, line_step, image, &planes, patch->width, down.count,
                         row_stride, across.count / LANES * LANES, 1);
            else
                move_tap(folding, line, line_step, image, &planes, patch->width, down.count,
                         row_stride, across.count, stride);
        }
    }
}

static void unfold(float *lines, int64_t pitch, const struct planes *planes,
                   const struct window *window, const struct patch *patch) {
    move_windows(false, lines, pitch, planes, window, patch);
}

static void fold(float *lines, int64_t pitch, const struct planes *planes,
                 const struct window *window, const struct patch *patch) {
    move_windows(true, lines, pitch, planes, window, patch);
}

enum { POSITIONS_AT_ONCE = 256 };

/* One tap of many windows: where it is in memory, and in the plane, or -1 if it is padding. */
struct tap_table {
    int64_t offsets[POSITIONS_AT_ONCE];
    int32_t positions[POSITIONS_AT_ONCE];
};

static void tabulate_tap(struct tap_table *table, int64_t first, int64_t count, const int tap[2],
                         const struct planes *planes, const struct window *window, int64_t width) {
    int64_t y = first / width, x = first % width;
    for (int64_t i = 0; i < count; i++) {
        int64_t row =
            y * window->stride[0] + (int64_t)tap[0] * window->dilation[0] - window->padding[0];
        int64_t column =
            x * window->stride[1] + (int64_t)tap[1] * window->dilation[1] - window->padding[1];
        bool inside = row >= 0 && row < planes->height && column >= 0 && column < planes->width;
        table->offsets[i] = inside ? row * planes->y_stride + column * planes->x_stride : 0;
        table->positions[i] = inside ? (int32_t)(row * planes->width + column) : -1;
        if (++x == width) {
            x = 0;
            y++;
        }
    }
}

static void keep_larger(float *values, int32_t *positions, const float *plane,
                        const struct tap_table *table, int64_t count) {
    VECTORIZE
    for (int64_t i = 0; i < count; i++) {
        float value = plane[table->offsets[i]], best = values[i];
        int32_t position = table->positions[i], held = positions[i];
        bool wins = (position >= 0) & ((value > best) | (value != value) | (held < 0));
        values[i] = wins ? value : best;
        positions[i] = wins ? position : held;
    }
}

/* Rows of pooled images are too short for vectors, so the loop runs over a table of positions,
 * which serves every channel. */
static void max_pool(float *values, int32_t *positions, const struct planes *planes,
                     const struct window *window, int64_t height, int64_t width) {
    int64_t area = height * width;
    for (int64_t i = 0; i < planes->channels * area; i++) {
        values[i] = -INFINITY;
        positions[i] = -1;
    }
    struct tap_table table;
    for (int64_t first = 0; first < area; first += POSITIONS_AT_ONCE) {
        int64_t count = smaller(area - first, POSITIONS_AT_ONCE);
        for (int tap[2] = {0, 0}; tap[0] < window->size[0]; tap[0]++) {
            for (tap[1] = 0; tap[1] < window->size[1]; tap[1]++) {
                tabulate_tap(&table, first, count, tap, planes, window, width);
                for (int64_t channel = 0; channel < planes->channels; channel++)
                    keep_larger(values + channel * area + first, positions + channel * area + first,
                                planes->data + channel * planes->channel_stride, &table, count);
            }
        }
    }
}

const struct window_loops VARIANT(window_loops) = {unfold, fold, max_pool};
