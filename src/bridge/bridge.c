#include "base/system.h"
#include "base/trace.h"
#include "routes/routes.h"
#include "stream/primitives.h"

#include "bridge/bridge.h"

#include <string.h>

const struct dtype_row *dtype_row_of(ag_dtype dtype) { return &dtypes[dtype]; }

struct stream *device_stream(ag_device *device) {
    return device->stream;
}

int64_t device_memory_bytes(ag_device *device) { return stream_memory_bytes(device->stream); }

bool device_has_float64_units(ag_device *device) {
    const struct backend *backend = stream_backend(device->stream);
    return !backend->runs_on_host && backend->capabilities & CAN(FLOAT64);
}

bool device_has_matrix_units(ag_device *device, ag_dtype dtype) {
    return backend_has_matrix_units(stream_backend(device->stream), dtype);
}

ag_status storage_create(struct stream *stream, int64_t bytes, struct storage **created) {
    struct view view;
    view.dtype = AG_UINT8;
    view.layout.rank = 1;
    view.layout.sizes[0] = bytes;
    TRY(view_allocate(&view, stream, STORED));
    storage_retain(*created = view.storage); /* it is no temporary */
    storage_release(view.storage);
    return AG_OK;
}

int64_t storage_share(struct storage *storage) {
    storage_retain(storage);
    return storage->bytes;
}

void op_upload_into(struct frame *frame, const struct view *target, const void *data) {
    if (!frame_failed(frame))
        frame_check(frame, primitive_upload(frame->name, target, data), NULL);
}

struct receipt *op_begin_read(struct frame *frame, const struct view *input) {
    struct receipt *receipt = NULL;
    const struct view *copy = op_clone(frame, op_flatten(frame, input), input->dtype);
    if (!frame_failed(frame))
        frame->status = stream_begin_read(frame->name, copy, &receipt);
    return receipt;
}

const struct bridge *ag_private_bridge(const char *version) {
#define ADDRESS(name) name,
    static const struct bridge bridge = {BRIDGE_FUNCTIONS(ADDRESS)};
    return strcmp(version, ANYGPU_VERSION) == 0 ? &bridge : NULL;
}
