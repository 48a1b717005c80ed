/* An open safetensors file, or the shards of one model. */
#ifndef ANYGPU_FILES_SAFETENSORS_H
#define ANYGPU_FILES_SAFETENSORS_H

#include "anygpu/safetensors.h"
#include "files/header.h"

/* Tensors go to and from files in pieces, so that no second copy of a large one is held. */
enum { PIECE_BYTES = 8 << 20 };

struct shard {
    char *bytes; /* mapped */
    int64_t byte_count;
    json_t *header;
};

struct ag_safetensors {
    ARRAY(struct shard) shards;
    struct stored_tensors tensors; /* in the order of their names */
    char path[];
};

/* NULL if there is none. */
const struct stored_tensor *safetensors_find(const ag_safetensors *file, const char *name);

/* The same, but it fails unless the tensor is there and can be read, and has `shape` if that is
 * given. */
ag_status safetensors_require(const ag_safetensors *file, const char *name,
                              const struct layout *shape, const struct stored_tensor **found);

/* The target is contiguous and has the tensor's shape. It waits between pieces. */
ag_status safetensors_read_into(const struct stored_tensor *stored, const struct view *target);

#endif
