#include "ops/math/grouped_matmul.h"

#include "base/error.h"
#include "ops/core/creation.h"
#include "ops/core/views.h"
#include "ops/math/matmul.h"
#include "stream/storage.h"

#include <inttypes.h>
#include <stdlib.h>

enum cut { ROWS, COLUMNS, DEPTH };

struct grouping {
    const struct view *left, *right, *result;
    enum cut cut;
};

static int64_t length_to_cut(const struct grouping *grouping) {
    return grouping->cut == ROWS ? grouping->left->layout.sizes[0]
                                 : grouping->right->layout.sizes[grouping->cut == COLUMNS];
}

static void multiply_group(struct frame *frame, const struct grouping *grouping, int64_t group,
                           int64_t first, int64_t count) {
    enum cut cut = grouping->cut;
    const struct view *left = cut == COLUMNS
                                  ? op_select(frame, grouping->left, 0, group)
                                  : op_narrow(frame, grouping->left, cut == DEPTH, first, count);
    const struct view *right =
        cut == ROWS ? op_select(frame, grouping->right, 0, group)
                    : op_narrow(frame, grouping->right, cut == COLUMNS, first, count);
    const struct view *target =
        cut == DEPTH ? op_select(frame, grouping->result, 0, group)
                     : op_narrow(frame, grouping->result, cut == COLUMNS, first, count);
    op_copy_into(frame, target,
                 count == 0                     ? REAL(0)
                 : target->dtype == left->dtype ? op_matmul(frame, left, right)
                                                : op_wide_matmul(frame, left, right));
}

static void multiply_groups(struct frame *frame, const struct grouping *grouping,
                            const int64_t *ends, int64_t groups) {
    int64_t first = 0, length = length_to_cut(grouping);
    for (int64_t group = 0; group < groups && !frame_failed(frame); first = ends[group++]) {
        if (ends[group] < first || ends[group] > length) {
            frame_reject(frame,
                         "group %" PRId64 " ends at %" PRId64 ", outside %" PRId64 " to %" PRId64,
                         group, ends[group], first, length);
        } else if (ends[group] > first || grouping->cut == DEPTH) {
            struct frame step;
            frame_open(&step, frame->name);
            multiply_group(&step, grouping, group, first, ends[group] - first);
            frame_close_within(frame, &step);
        }
    }
    if (grouping->cut != DEPTH && first < length)
        op_copy_into(
            frame,
            op_narrow(frame, grouping->result, grouping->cut == COLUMNS, first, length - first),
            REAL(0));
}

static bool check_groups(struct frame *frame, const struct view *left, const struct view *right,
                         const struct view *ends) {
    const struct layout *first = &left->layout, *second = &right->layout;
    frame_common_stream(frame, (const struct view *[]){left, right, ends}, 3);
    if (first->rank < 2 || second->rank < 2 || first->rank + second->rank > 5 ||
        first->sizes[first->rank - 1] != second->sizes[second->rank - 2])
        frame_reject(frame, "the shapes %s and %s cannot be multiplied in groups",
                     shape_text(first).text, shape_text(second).text);
    else if (left->dtype != right->dtype || !dtype_is_float(left->dtype))
        frame_reject(frame, "the operands must be floats of one dtype");
    else if (ends->layout.rank != 1 || dtypes[ends->dtype].category != CATEGORY_INTEGER ||
             (first->rank != second->rank &&
              view_count(ends) != (first->rank == 3 ? first : second)->sizes[0]))
        frame_reject(frame, "the ends must be one integer for each group");
    return !frame_failed(frame);
}

const struct view *op_grouped_matmul(struct frame *frame, const struct view *left,
                                     const struct view *right, const struct view *ends,
                                     ag_dtype dtype) {
    if (!check_groups(frame, left, right, ends))
        return &failed_view;
    enum cut cut = right->layout.rank == 3 ? ROWS : left->layout.rank == 3 ? COLUMNS : DEPTH;
    int64_t groups = view_count(ends), rows = left->layout.sizes[left->layout.rank - 2],
            columns = right->layout.sizes[right->layout.rank - 1];
    const struct view *result =
        op_empty(frame, view_stream(left), dtype,
                 cut == DEPTH ? SIZES(groups, rows, columns) : SIZES(rows, columns));
    int64_t *on_host = calloc((size_t)groups + 1, sizeof *on_host);
    if (!on_host)
        return frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    op_to_host(frame, on_host, op_cast(frame, ends, AG_INT64));
    multiply_groups(frame, &(struct grouping){left, right, result, cut}, on_host, groups);
    free(on_host);
    return frame_failed(frame) ? &failed_view : result;
}
