#include "stream/primitives.h"

#include "base/arithmetic.h"
#include "base/hash.h"
#include "ir/packing.h"
#include "stream/snapshot.h"
#include "stream/state.h"

static struct view integer_view(int64_t value) {
    return (struct view){.kind = VIEW_NUMBER, .dtype = AG_INT64, .number.integer = value};
}

static struct operation plain_operation(enum primitive primitive, int inputs, int outputs) {
    return (struct operation){.primitive = primitive,
                              .input_count = (uint8_t)inputs,
                              .output_count = (uint8_t)outputs,
                              .splits = 1};
}

ag_status primitive_upload(const char *name, const struct view *output, const void *source) {
    int64_t count = view_count(output);
    if (count == 0)
        return AG_OK;
    struct backend *backend = view_stream(output)->backend;
    struct snapshot *copy;
    TRY(snapshot_take(backend, output->dtype, source, count * dtypes[output->dtype].size, &copy));
    struct view snapshot = {.kind = VIEW_NUMBER, .number.host = copy};
    struct record record = {name, plain_operation(PRIMITIVE_UPLOAD, 1, 1), {&snapshot, output}};
    ag_status status = stream_append(view_stream(output), &record, count);
    if (status != AG_OK)
        snapshot_free(backend, copy); /* or else the executor does */
    return status;
}

ag_status primitive_download(const char *name, void *destination, const struct view *input) {
    struct view host = {.kind = VIEW_NUMBER, .number.host = destination};
    struct record record = {name, plain_operation(PRIMITIVE_DOWNLOAD, 2, 0), {input, &host}};
    return stream_read(view_stream(input), &record,
                       (size_t)(view_count(input) * dtypes[input->dtype].size));
}

static bool overlaps_unevenly(const struct view *output, const struct view *input) {
    if (input->storage != output->storage)
        return false;
    const struct layout *in = &input->layout, *out = &output->layout;
    if (input->dtype != output->dtype)
        return true;
    return in->offset < out->offset + layout_span(out) &&
           out->offset < in->offset + layout_span(in) &&
           (!layout_equal(in, out) || layout_repeats(out));
}

/* Narrows every operand to the last position of each dimension in which the output repeats. */
static void keep_last_repeats(struct record *record, const struct layout *output,
                              struct view narrowed[MAX_FUSING_OPERANDS]) {
    for (int i = 0; i < MAX_FUSING_OPERANDS && record->operands[i]; i++) {
        view_copy(&narrowed[i], record->operands[i]);
        struct layout *layout = &narrowed[i].layout;
        for (int d = 0; d < layout->rank; d++) {
            if (output->strides[d + output->rank - layout->rank] == 0) {
                layout->offset += (layout->sizes[d] - 1) * layout->strides[d];
                layout->sizes[d] = 1;
            }
        }
        record->operands[i] = &narrowed[i];
    }
}

static ag_status append_map(struct record record, const struct view *output) {
    struct stream *stream = view_stream(output);
    struct view narrowed[MAX_FUSING_OPERANDS];
    record.operands[record.operation.input_count] = output;
    if (layout_repeats(&output->layout))
        keep_last_repeats(&record, &output->layout, narrowed);
    return stream_append(stream, &record, view_count(output));
}

static struct record map_record(const char *name, enum function function, ag_dtype dtype) {
    struct record record = {
        name, plain_operation(PRIMITIVE_MAP, functions[function].arity, 1), {0}};
    record.operation.function = function;
    record.operation.dtype = dtype;
    return record;
}

/* The caller releases the copy's storage, which may be NULL, also on failure. */
static ag_status copy_aside(const char *name, struct view *copy, const struct view *input) {
    view_copy(copy, input);
    layout_make_contiguous(&copy->layout);
    copy->storage = NULL;
    TRY(view_allocate(copy, view_stream(input), STORED));
    struct record record = map_record(name, FUNCTION_copy, copy->dtype);
    record.operands[0] = input;
    return append_map(record, copy);
}

ag_status primitive_map(const char *name, enum function function, ag_dtype dtype,
                        const struct view *output, const struct view *const *inputs) {
    if (view_count(output) == 0)
        return AG_OK;
    int arity = functions[function].arity;
    struct record record = map_record(name, function, dtype);
    struct view copies[MAX_INPUTS];
    int copy_count = 0;
    ag_status status = AG_OK;
    for (int i = 0; i < arity && status == AG_OK; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): there are `arity` inputs */
        record.operands[i] = inputs[i];
        if (overlaps_unevenly(output, inputs[i])) {
            record.operands[i] = &copies[copy_count];
            status = copy_aside(name, &copies[copy_count++], inputs[i]);
        }
    }
    if (status == AG_OK)
        status = append_map(record, output);
    for (int i = 0; i < copy_count; i++)
        storage_release(copies[i].storage);
    return status;
}

/* The key of a dropout mask. It equals XXH3 of the two words, and must stay so for a seed to keep
 * giving the same masks. */
static int64_t mask_key(uint64_t seed, uint64_t counter) {
    seed ^= 0x6782737bea4239b9;
    counter ^= 0xaf56bc3b0996523a;
    uint64_t key = 16 + __builtin_bswap64(seed) + counter + folded_product(seed, counter);
    key = (key ^ key >> 37) * 0x165667919e3779f9;
    return (int64_t)(key ^ key >> 32);
}

ag_status primitive_draw(const struct draw *draw) {
    struct stream *stream = view_stream(draw->output);
    if (is_capturing(stream) && view_count(draw->output) > 0)
        return capture_draw(stream, draw);
    bool is_keyed = draw->function == FUNCTION_random_share;
    struct view seed = integer_view(is_keyed ? mask_key(draw->seed, draw->first)
                                             : (int64_t)draw->seed),
                first = integer_view((int64_t)draw->first);
    return primitive_map(
        draw->name, draw->function, AG_INT64, draw->output,
        (const struct view *[]){&seed, is_keyed ? draw->positions : &first, draw->positions});
}

static ag_status fill(const char *name, const struct view *output, int64_t value) {
    struct view number = integer_view(value);
    return primitive_map(name, FUNCTION_copy, output->dtype, output,
                         (const struct view *[]){&number});
}

ag_status primitive_gather(const char *name, const struct view *output, const struct view *source,
                           int dimension, const struct view *index, const struct fault *check) {
    if (view_count(output) == 0)
        return AG_OK;
    if (source->layout.sizes[dimension] == 0)
        return FAIL(AG_BAD_INDEX, "cannot index a dimension of size 0");
    struct record record = {name, plain_operation(PRIMITIVE_GATHER, 2, 1), {source, index, output}};
    record.operation.dtype = AG_INT64;
    record.operation.dimensions = (uint16_t)(1 << dimension);
    return stream_append_checked(view_stream(output), &record, view_count(output), check);
}

ag_status primitive_scatter(const char *name, const struct view *output, int dimension,
                            const struct view *index, const struct view *values) {
    if (view_count(output) == 0 || view_count(index) == 0)
        return AG_OK;
    struct record record = {
        name, plain_operation(PRIMITIVE_SCATTER, 2, 1), {values, index, output}};
    record.operation.dtype = output->dtype;
    record.operation.dimensions = (uint16_t)(1 << dimension);
    return stream_append(view_stream(output), &record, view_count(index));
}

int count_splits(const struct record *record) {
    const struct view *const *operands = record->operands;
    const struct backend *backend = stream_backend(view_stream(operands[1]));
    const struct layout *layouts[] = {&operands[0]->layout, &operands[1]->layout,
                                      operands[2] ? &operands[2]->layout : NULL};
    struct layout unpacked;
    if (record->operation.primitive == PRIMITIVE_PACKED_MATMUL) {
        unpacked = unpacked_layout(record->operation.format, layouts[1]);
        layouts[1] = &unpacked, layouts[2] = &operands[record->operation.input_count]->layout;
    }
    return backend->functions->splits(backend, &record->operation, layouts);
}

/* Appends a reduction or a contraction. If the back end splits it, its partial results go to a
 * temporary, and an ordinary reduction, with which later maps can fuse, combines them. */
static ag_status append_summation(struct record record, int64_t work) {
    const struct view **output_operand = &record.operands[record.operation.input_count];
    const struct view *output = *output_operand;
    struct stream *stream = view_stream(output);
    int splits = is_claimed(&record.operation) ? 1 : count_splits(&record);
    record.operation.splits = splits;
    if (splits == 1)
        return stream_append(stream, &record, work);

    struct view partial;
    view_copy(&partial, output);
    layout_make_dense_like(&partial.layout, &output->layout);
    layout_insert_dimension(&partial.layout, 0, splits, view_count(output));
    TRY(view_allocate(&partial, stream, WIDENED));
    *output_operand = &partial;
    ag_status status = stream_append(stream, &record, work);
    if (status == AG_OK) {
        struct record combine = {
            record.name, plain_operation(PRIMITIVE_REDUCE, 1, 1), {&partial, output}};
        bool is_reduction = record.operation.primitive == PRIMITIVE_REDUCE;
        combine.operation.function = is_reduction ? record.operation.function : FUNCTION_add;
        combine.operation.dtype = output->dtype;
        combine.operation.dimensions = 1;
        status = stream_append(stream, &combine, view_count(&partial));
    }
    storage_release(partial.storage);
    return status;
}

ag_status primitive_reduce(const char *name, enum function function, const struct view *output,
                           const struct view *input, dimension_set reduced) {
    int64_t results = view_count(output);
    if (results == 0)
        return AG_OK;
    int64_t terms = view_count(input) / results;
    if (terms == 0)
        return fill(name, output, function == FUNCTION_mul || function == FUNCTION_minimum);
    if (terms == 1) {
        struct view single;
        view_copy(&single, input);
        for (int d = input->layout.rank - 1; d >= 0; d--)
            if (has_dimension(reduced, d))
                layout_remove_dimension(&single.layout, d);
        return primitive_map(name, FUNCTION_copy, output->dtype, output,
                             (const struct view *[]){&single});
    }
    struct record record = {name, plain_operation(PRIMITIVE_REDUCE, 1, 1), {input, output}};
    record.operation.function = function;
    record.operation.dtype = output->dtype;
    record.operation.dimensions = (uint16_t)reduced;
    return append_summation(record, results * terms);
}

bool library_claims(const struct stream *stream, const struct operation *operation,
                    const struct layout *layouts) {
    const struct backend *backend = stream_backend(stream);
    return backend->functions->claims(backend, operation, layouts);
}

static int64_t work_of_sums(int64_t count, int64_t terms) {
    int64_t work;
    return __builtin_mul_overflow(count, 1 + terms / 64, &work) ? INT64_MAX : work;
}

ag_status primitive_anchor(struct record *record) {
    struct operation *operation = &record->operation;
    const struct view *output = record->operands[operation->input_count];
    int64_t results = view_count(output);
    if (results == 0)
        return AG_OK;
    for (int i = 0; i < operation->input_count; i++)
        if (view_count(record->operands[i]) == 0)
            return fill(record->name, output, 0);

    operation->splits = 1;
    if (!is_contraction(operation->primitive)) {
        const int32_t *window = operation->window.size;
        int64_t area = is_pool(operation->primitive) ? (int64_t)window[0] * window[1] : 0;
        int64_t points = larger(results, view_count(record->operands[0]));
        return stream_append(view_stream(output), record, work_of_sums(points, area));
    }
    struct summation summation =
        contraction_summation(operation, &record->operands[0]->layout, &output->layout);
    return append_summation(*record, work_of_sums(results, summation.depth));
}
