/* The header of a safetensors file: eight bytes that give its length, then JSON. The tensors' bytes
 * follow it, with no gap or overlap. */
#ifndef ANYGPU_FILES_HEADER_H
#define ANYGPU_FILES_HEADER_H

#include "base/array.h"
#include "stream/view.h"

#include <jansson.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

enum { LENGTH_BYTES = sizeof(uint64_t), LARGEST_HEADER = 100000000 };
#define METADATA_KEY "__metadata__"

/* One tensor of a file. Its strings belong to the header's JSON. */
struct stored_tensor {
    const char *name, *code;
    ag_dtype dtype; /* DTYPE_COUNT if the code is none of ours */
    struct layout shape;
    const char *bytes;
    int64_t byte_count;
};

struct stored_tensors {
    ARRAY(struct stored_tensor) list;
};

/* Appends the tensors of a whole file. The caller releases `header`, even on failure. */
ag_status header_parse(const char *file, int64_t file_bytes, json_t **header,
                       struct stored_tensors *tensors);

#endif
