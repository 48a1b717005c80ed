/* The routines that take lines of any dtype: kernels/routines/scan.kernel and search.kernel. Values
 * are held in 64 bits, as PyTorch's totals are on the CPU. */
#include "backends/cpu/routines/routines.h"

#include <math.h>

enum { LONGEST_BLOCK = 4096 };

/* One line of an operand. */
struct line {
    char *start;
    int64_t stride;
    ag_dtype dtype;
};

static struct line line_of(const struct job *job, int operand, int64_t outer, int64_t inner,
                           int64_t first) {
    const int64_t *strides = job->group->anchor_inputs[operand].strides;
    bool is_widened =
        is_narrow_float(job->group->operation.dtype) &&
        job->group->operands[operand].dtype == dtypes[job->group->operation.dtype].stored_as;
    ag_dtype dtype = is_widened ? AG_FLOAT32 : job->group->operands[operand].dtype;
    int64_t offset = outer * strides[0] + first * strides[1] + inner * strides[2];
    return (struct line){job->addresses[operand] + offset * dtypes[dtype].size, strides[1], dtype};
}

static void read_line(union scalar *values, struct line line, int64_t count) {
    for (int64_t i = 0, at = 0; i < count; i++, at += line.stride) {
        switch (line.dtype) {
        case AG_FLOAT32:
            values[i].f64 = ((const float *)line.start)[at];
            break;
        case AG_FLOAT64:
            values[i].f64 = ((const double *)line.start)[at];
            break;
        case AG_INT64:
            values[i].i64 = ((const int64_t *)line.start)[at];
            break;
        case AG_INT32:
            values[i].i64 = ((const int32_t *)line.start)[at];
            break;
        default:
            values[i].i64 = ((const uint8_t *)line.start)[at];
        }
    }
}

static void write_line(struct line line, const union scalar *values, int64_t count) {
    for (int64_t i = 0, at = 0; i < count; i++, at += line.stride) {
        if (line.dtype == AG_FLOAT32)
            ((float *)line.start)[at] = (float)values[i].f64;
        else if (line.dtype == AG_FLOAT64)
            ((double *)line.start)[at] = values[i].f64;
        else if (line.dtype == AG_INT64)
            ((int64_t *)line.start)[at] = values[i].i64;
        else
            ((int32_t *)line.start)[at] = (int32_t)values[i].i64;
    }
}

double combined_reals(enum function function, double a, double b) {
    switch (function) {
    case FUNCTION_add:
        return a + b;
    case FUNCTION_mul:
        return a * b;
    case FUNCTION_maximum:
        return a > b || isnan(a) ? a : b;
    case FUNCTION_minimum:
        return a < b || isnan(a) ? a : b;
    case FUNCTION_fmax:
        return fmax(a, b);
    default: /* logaddexp */
        return a == b && isinf(a) ? a : fmax(a, b) + log1p(exp(-fabs(a - b)));
    }
}

static int64_t combined_integers(enum function function, int64_t a, int64_t b) {
    return function == FUNCTION_add       ? (int64_t)((uint64_t)a + (uint64_t)b)
           : function == FUNCTION_mul     ? (int64_t)((uint64_t)a * (uint64_t)b)
           : function == FUNCTION_minimum ? smaller(a, b)
                                          : larger(a, b);
}

static void scan_task(const struct job *job, int64_t task) {
    const struct operation *operation = &job->group->operation;
    const int64_t *sizes = job->group->anchor_inputs[0].sizes;
    int64_t whole = (int64_t)operation->settings[ROUTINE_TEAM] * operation->settings[ROUTINE_SIZE];
    int64_t blocks = divide_up(sizes[1], whole), inner = task % sizes[2];
    int64_t block = task / sizes[2] % blocks, outer = task / sizes[2] / blocks;
    int64_t count = smaller(sizes[1] - block * whole, whole);
    bool follows = operation->features & ROUTINE_CARRIES && block > 0;

    union scalar totals[1 + LONGEST_BLOCK];
    if (follows)
        read_line(totals, line_of(job, 1, outer, inner, block - 1), 1);
    read_line(totals + 1, line_of(job, 0, outer, inner, block * whole), count);
    for (int64_t i = follows ? 1 : 2; i <= count; i++) {
        if (dtype_is_float(operation->dtype))
            totals[i].f64 = combined_reals(operation->function, totals[i - 1].f64, totals[i].f64);
        else
            totals[i].i64 =
                combined_integers(operation->function, totals[i - 1].i64, totals[i].i64);
    }
    if (operation->features & ROUTINE_TOTALS_ONLY)
        write_line(line_of(job, operation->input_count, outer, inner, block), totals + count, 1);
    else
        write_line(line_of(job, operation->input_count, outer, inner, block * whole), totals + 1,
                   count);
}

ag_status run_scan(const struct job *job) { return run_tasks(job, scan_task); }

static void search_task(const struct job *job, int64_t task) {
    const struct operation *operation = &job->group->operation;
    int64_t count = job->group->anchor_inputs[1].sizes[1], line = task / count;
    union scalar value, probe;
    read_line(&value, line_of(job, 1, line, 0, task % count), 1);
    int64_t low = 0;
    for (int64_t high = job->group->anchor_inputs[0].sizes[1]; low < high;) {
        int64_t middle = low + (high - low) / 2;
        read_line(&probe, line_of(job, 0, line, 0, middle), 1);
        bool is_real = dtype_is_float(operation->dtype);
        bool is_equal = is_real ? probe.f64 == value.f64 : probe.i64 == value.i64;
        if ((is_real ? probe.f64 > value.f64 : probe.i64 > value.i64) ||
            (is_equal && !(operation->features & ROUTINE_BACKWARDS)))
            high = middle;
        else
            low = middle + 1;
    }
    ((int64_t *)job->addresses[2])[task] = low;
}

ag_status run_search(const struct job *job) { return run_tasks(job, search_task); }
