/* Files of named tensors, in the safetensors format. Failures stick to the scope, as scope.h
 * describes; those of a file are AG_BAD_FILE, with its path and the cause. */
#ifndef ANYGPU_SAFETENSORS_H
#define ANYGPU_SAFETENSORS_H

#include "anygpu/tensor.h"

typedef struct ag_safetensors ag_safetensors;

/* Maps a file and checks its header. `path` may also be the JSON index of a sharded model, or a
 * folder that holds model.safetensors or model.safetensors.index.json. The caller passes the result
 * to ag_safetensors_close; until then the files may be replaced, but not cut short. */
AG_API ag_safetensors *ag_safetensors_open(const char *path);
/* Tensors that were read from it stay valid. NULL is ignored. */
AG_API void ag_safetensors_close(ag_safetensors *file);

/* ---- These four cannot fail, and answer 0, false or NULL for what is not there. Strings last
 * until the file is closed. */

AG_API int ag_safetensors_count(const ag_safetensors *file);
/* Names are in the order of strcmp. */
AG_API const char *ag_safetensors_name(const ag_safetensors *file, int position);
AG_API bool ag_safetensors_has(const ag_safetensors *file, const char *name);
/* A value of the header's metadata; of a sharded model, the first shard's. */
AG_API const char *ag_safetensors_note(const ag_safetensors *file, const char *key);

/* Copies a tensor to the device, and may wait for it. The result belongs to the scope. Fails if
 * there is no such tensor, or if its dtype is not an ag_dtype. */
AG_API ag_tensor *ag_safetensors_read(const ag_safetensors *file, const char *name,
                                      ag_device *device);

typedef struct ag_named_tensor {
    const char *name;
    ag_tensor *tensor;
} ag_named_tensor;

typedef struct ag_note {
    const char *key, *value;
} ag_note;

/* Writes tensors, with notes as the metadata, and waits for their devices and the disk. Names and
 * keys must be distinct, and all text UTF-8. If it fails or is killed, what was at `path` stays
 * whole; a kill may leave a ".partial" file beside it, which the next save there removes. */
AG_API ag_status ag_safetensors_write(const char *path, const ag_named_tensor *tensors, int count,
                                      const ag_note *notes, int note_count);

#endif
