/* Copying tensors from an open file to a device. */
#include "autograd/call.h"
#include "base/arithmetic.h"
#include "files/safetensors.h"
#include "ops/core/creation.h"
#include "routes/routes.h"

#include <sys/mman.h>
#include <unistd.h>

ag_status safetensors_require(const ag_safetensors *file, const char *name,
                              const struct layout *shape, const struct stored_tensor **found) {
    const struct stored_tensor *stored = *found = safetensors_find(file, name);
    if (!stored)
        return FAIL(AG_BAD_FILE, "'%s' has no tensor named '%s'", file->path, name);
    if ((int)stored->dtype == DTYPE_COUNT)
        return FAIL(AG_BAD_FILE, "'%s' in '%s' is of the dtype %s, which anygpu lacks", name,
                    file->path, stored->code);
    if (shape && !layout_same_shape(shape, &stored->shape))
        return FAIL(AG_BAD_FILE, "'%s' in '%s' has the shape %s, where %s is needed", name,
                    file->path, shape_text(&stored->shape).text, shape_text(shape).text);
    return AG_OK;
}

/* Or the file would count towards the process's memory, beside its copy. */
static void unmap_pages(const char *bytes, int64_t count) {
    size_t within_page = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)bytes - within_page, (size_t)count + within_page, MADV_DONTNEED);
}

ag_status safetensors_read_into(const struct stored_tensor *stored, const struct view *target) {
    int64_t size = dtypes[stored->dtype].size;
    for (int64_t done = 0; done < stored->byte_count; done += PIECE_BYTES) {
        int64_t bytes = smaller(stored->byte_count - done, PIECE_BYTES);
        struct frame frame;
        frame_open(&frame, "safetensors_read");
        op_copy_into(&frame,
                     op_narrow(&frame, op_flatten(&frame, target), 0, done / size, bytes / size),
                     op_from_host(&frame, view_stream(target), stored->dtype, SIZES(bytes / size),
                                  stored->bytes + done));
        TRY(frame_close(&frame));
        unmap_pages(stored->bytes + done, bytes);
        if (bytes > PIECE_BYTES / 8)
            TRY(stream_finish(view_stream(target)));
    }
    return AG_OK;
}

ag_tensor *ag_safetensors_read(const ag_safetensors *file, const char *name, ag_device *device) {
    struct call call;
    struct frame *frame = &call.frame;
    if (check_handle(file, "safetensors_read", "the file") != AG_OK ||
        check_handle(name, "safetensors_read", "the name") != AG_OK ||
        check_handle(device, "safetensors_read", "the device") != AG_OK ||
        !call_begin(&call, "safetensors_read", NO_INPUTS))
        return NULL;
    const struct stored_tensor *stored;
    frame->status = safetensors_require(file, name, NULL, &stored);
    if (frame_failed(frame))
        return call_end(&call, &failed_view);
    const struct view *result = op_empty(frame, device->stream, stored->dtype, &stored->shape);
    if (!frame_failed(frame))
        frame->status = safetensors_read_into(stored, result);
    return call_end(&call, result);
}
