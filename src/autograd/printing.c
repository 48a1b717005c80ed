/* Prints tensors much as PyTorch does, and always with their device. */
#include "autograd/call.h"
#include "base/arithmetic.h"
#include "ops/core/creation.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ABRIDGED_ABOVE = 1000, EDGE = 3, LINE_WIDTH = 80, ITEM_CAPACITY = 48 };

static const char opening[] = "tensor(";

struct printer {
    FILE *file;
    const struct view *shown; /* the elements that are printed */
    dimension_set abridged;
    const void *elements;
    char notation; /* for floats: 'e', 'f', or '.' if all are whole */
    int width;
};

/* Only the edges of a large tensor are brought to the host. */
static const struct view *edges_of(struct frame *frame, const struct view *view,
                                   dimension_set *abridged) {
    for (int d = 0; d < view->layout.rank; d++) {
        if (view->layout.sizes[d] <= (int64_t)2 * EDGE)
            continue;
        *abridged |= 1u << d;
        struct layout shape = view->layout;
        shape.sizes[d] = (int64_t)2 * EDGE;
        const struct view *edges = op_empty(frame, view_stream(view), view->dtype, &shape);
        struct slice ends[] = {{d, 0, EDGE, 1}, {d, -EDGE, INT64_MAX, 1}};
        for (int end = 0; end < LENGTH(ends); end++)
            op_copy_into(frame, op_slice(frame, edges, ends[end]),
                         op_slice(frame, view, ends[end]));
        view = edges;
    }
    return view;
}

static char choose_notation(const struct printer *printer) {
    double least = INFINITY, most = 0;
    bool whole = true;
    for (int64_t i = 0; i < view_count(printer->shown); i++) {
        double size = fabs(element_as_double(printer->shown->dtype, printer->elements, i));
        if (size == 0 || !isfinite(size))
            continue;
        whole &= size == floor(size);
        least = fmin(least, size);
        most = fmax(most, size);
    }
    if (most > 1e8 || most > 1e3 * least || least < 1e-4)
        return 'e';
    return whole ? '.' : 'f';
}

static int format_item(const struct printer *printer, int64_t position, char item[ITEM_CAPACITY]) {
    ag_dtype dtype = printer->shown->dtype;
    double value = element_as_double(dtype, printer->elements, position);
    if (dtype == AG_BOOL)
        return snprintf(item, ITEM_CAPACITY, "%s", value ? "true" : "false");
    if (dtype == AG_INT64) /* a double would round it */
        return snprintf(item, ITEM_CAPACITY, "%" PRId64,
                        ((const int64_t *)printer->elements)[position]);
    if (isnan(value))
        return snprintf(item, ITEM_CAPACITY, "nan");
    if (!dtype_is_float(dtype) || printer->notation == '.')
        return snprintf(item, ITEM_CAPACITY, dtype_is_float(dtype) ? "%#.0f" : "%.0f", value);
    return snprintf(item, ITEM_CAPACITY, printer->notation == 'e' ? "%.4e" : "%.4f", value);
}

/* Between the entries of dimension `d`: a blank line more for each dimension within them. */
static void print_separator(const struct printer *printer, int d, bool wrap) {
    int line_breaks = (int)larger(printer->shown->layout.rank - 1 - d, wrap);
    fputc(',', printer->file);
    for (int i = 0; i < line_breaks; i++)
        fputc('\n', printer->file);
    fprintf(printer->file, "%*s", line_breaks ? (int)strlen(opening) + d + 1 : 1, "");
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rank */
static void print_entries(const struct printer *printer, int d, int64_t *position) {
    const struct layout *layout = &printer->shown->layout;
    if (d == layout->rank) {
        char item[ITEM_CAPACITY];
        format_item(printer, (*position)++, item);
        fprintf(printer->file, "%*s", printer->width, item);
        return;
    }
    int per_line =
        (int)larger((LINE_WIDTH - (int)strlen(opening) - d - 1) / (printer->width + 2), 1);
    fputc('[', printer->file);
    for (int64_t i = 0; i < layout->sizes[d]; i++) {
        if (i > 0)
            print_separator(printer, d, i % per_line == 0);
        if (i == EDGE && has_dimension(printer->abridged, d)) {
            fputs("...", printer->file);
            print_separator(printer, d, false);
        }
        print_entries(printer, d + 1, position);
    }
    fputc(']', printer->file);
}

static void print_tensor(struct printer *printer, const struct view *view) {
    printer->notation = choose_notation(printer);
    char item[ITEM_CAPACITY];
    for (int64_t i = 0; i < view_count(printer->shown); i++)
        printer->width = (int)larger(printer->width, format_item(printer, i, item));

    fputs(opening, printer->file);
    if (view_count(view) > 0)
        print_entries(printer, 0, &(int64_t){0});
    else
        fputs("[]", printer->file);
    if (view_count(view) == 0 || printer->abridged)
        fprintf(printer->file, ", shape=%s", shape_text(&view->layout).text);
    fprintf(printer->file, ", device='%s'", stream_name(view_stream(view)));
    if (view->dtype != AG_FLOAT32)
        fprintf(printer->file, ", dtype=%s", dtypes[view->dtype].name);
    fputs(")\n", printer->file);
}

ag_status ag_print(ag_tensor *tensor, FILE *file) {
    struct call call;
    struct frame *frame = &call.frame;
    TRY(check_handle(file, "print", "the file"));
    if (!call_begin(&call, "print", INPUTS(tensor)))
        return frame->status;
    struct printer printer = {.file = file, .shown = &tensor->view};
    if (view_count(&tensor->view) > ABRIDGED_ABOVE)
        printer.shown = edges_of(frame, &tensor->view, &printer.abridged);
    printer.shown = op_widen(frame, printer.shown);

    void *elements = calloc((size_t)view_count(printer.shown) + 1, sizeof(int64_t));
    if (!elements)
        frame_check(frame, FAIL_HOST_MEMORY(), NULL);
    op_to_host(frame, elements, printer.shown);
    printer.elements = elements;
    if (elements && !frame_failed(frame))
        print_tensor(&printer, &tensor->view);
    free(elements);
    return call_end_without_result(&call);
}
