#include "files/header.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REFUSE(...) FAIL(AG_BAD_FILE, __VA_ARGS__)

static ag_status parse_shape(json_t *sizes, struct stored_tensor *tensor) {
    if (!json_is_array(sizes) || json_array_size(sizes) > MAX_RANK)
        return REFUSE("the shape of '%s' is not a list of %d sizes at most", tensor->name,
                      MAX_RANK);
    tensor->shape.rank = (int)json_array_size(sizes);
    int64_t extent = 1;
    for (int d = 0; d < tensor->shape.rank; d++) {
        json_t *size = json_array_get(sizes, (size_t)d);
        int64_t value = tensor->shape.sizes[d] = json_integer_value(size);
        if (!json_is_integer(size) || value < 0 ||
            __builtin_mul_overflow(extent, value ? value : 1, &extent) || extent > MAX_ELEMENTS)
            return REFUSE("the shape of '%s' has an impossible size", tensor->name);
    }
    layout_make_contiguous(&tensor->shape);
    return AG_OK;
}

static ag_status parse_tensor(json_t *entry, const char *data, int64_t data_bytes,
                              struct stored_tensor *tensor) {
    json_t *sizes;
    json_int_t start, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &tensor->code, "shape", &sizes,
                    "data_offsets", &start, &end) != 0 ||
        start < 0 || end < start)
        return REFUSE("'%s' lacks a dtype, a shape or two rising data_offsets", tensor->name);
    TRY(parse_shape(sizes, tensor));
    if (end > data_bytes)
        return REFUSE("it is truncated: '%s' ends at byte %lld of the data, of which there are "
                      "%" PRId64,
                      tensor->name, end, data_bytes);
    tensor->bytes = data + start;
    tensor->byte_count = end - start;

    int dtype = 0;
    while (dtype < DTYPE_COUNT && strcmp(dtypes[dtype].code, tensor->code) != 0)
        dtype++;
    tensor->dtype = (ag_dtype)dtype;
    if (dtype < DTYPE_COUNT &&
        layout_count(&tensor->shape) * dtypes[dtype].size != tensor->byte_count)
        return REFUSE("'%s' has %" PRId64 " bytes, which do not make %s of shape %s", tensor->name,
                      tensor->byte_count, dtypes[dtype].name, shape_text(&tensor->shape).text);
    return AG_OK;
}

static int by_place(const void *left, const void *right) {
    const struct stored_tensor *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return (a->byte_count > b->byte_count) - (a->byte_count < b->byte_count);
}

static ag_status check_tiling(struct stored_tensors *tensors, int first, const char *data,
                              const char *end) {
    struct stored_tensor *all = tensors->list.items;
    if (tensors->list.count > first)
        qsort(all + first, (size_t)(tensors->list.count - first), sizeof *all, by_place);
    for (int i = first; i < tensors->list.count; i++) {
        if (all[i].bytes < data)
            return REFUSE("'%s' overlaps '%s'", all[i].name, all[i - 1].name);
        if (all[i].bytes > data)
            return REFUSE("there is a gap before '%s'", all[i].name);
        data += all[i].byte_count;
    }
    return data == end ? AG_OK : REFUSE("it has %td bytes after its last tensor", end - data);
}

static ag_status check_metadata(json_t *metadata) {
    const char *key;
    json_t *value;
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return REFUSE("its metadata is not an object");
    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value))
            return REFUSE("its metadata '%s' is not a string", key);
    }
    return AG_OK;
}

/* What people take for a safetensors file by mistake. */
static ag_status check_kind(const char *file, int64_t file_bytes) {
    static const char pointer[] = "version https://git-lfs";
    if (file_bytes >= (int64_t)sizeof pointer && memcmp(file, pointer, sizeof pointer - 1) == 0)
        return REFUSE("it is a Git LFS pointer; fetch the file itself with git lfs pull");
    if (file_bytes < LENGTH_BYTES)
        return REFUSE("it is truncated: it has only %" PRId64 " bytes", file_bytes);
    if (memcmp(file, "PK\3\4", 4) == 0 && (file_bytes == LENGTH_BYTES || file[LENGTH_BYTES] != '{'))
        return REFUSE("it is a zip archive, such as torch.save writes, and not safetensors");
    return AG_OK;
}

ag_status header_parse(const char *file, int64_t file_bytes, json_t **header,
                       struct stored_tensors *tensors) {
    uint64_t length;
    TRY(check_kind(file, file_bytes));
    memcpy(&length, file, sizeof length);
    if (length > LARGEST_HEADER)
        return REFUSE("its header claims %" PRIu64 " bytes, and the format allows %d", length,
                      LARGEST_HEADER);
    int64_t data_bytes = file_bytes - LENGTH_BYTES - (int64_t)length;
    if (data_bytes < 0)
        return REFUSE("it is truncated: it ends within its header of %" PRIu64 " bytes", length);
    json_error_t error;
    *header = json_loadb(file + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(*header))
        return REFUSE("its header is not a JSON object%s%s", *header ? "" : ": ", error.text);

    const char *data = file + LENGTH_BYTES + length, *name;
    int first = tensors->list.count;
    json_t *entry;
    json_object_foreach (*header, name, entry) {
        struct stored_tensor tensor = {name};
        if (strcmp(name, METADATA_KEY) == 0) {
            TRY(check_metadata(entry));
            continue;
        }
        TRY(parse_tensor(entry, data, data_bytes, &tensor));
        if (!ARRAY_PUSH(&tensors->list, tensor))
            return FAIL_HOST_MEMORY();
    }
    return check_tiling(tensors, first, data, data + data_bytes);
}
