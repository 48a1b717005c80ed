/* IDX files of bytes, gzipped or not. */
#ifndef EXAMPLES_MNIST_IDX_H
#define EXAMPLES_MNIST_IDX_H

#include <stdint.h>

enum idx_kind { IDX_LABELS = 1, IDX_IMAGES = 3 }; /* the number of dimensions */

struct idx {
    int64_t sizes[IDX_IMAGES];
    uint8_t *bytes; /* for the caller to free */
};

/* Exits with a message unless the file is whole and of that kind. */
struct idx idx_read(const char *path, enum idx_kind kind);

#endif
