/* Weights that stay quantized in memory. docs/quantized.md describes the formats. */
#ifndef ANYGPU_PACKED_H
#define ANYGPU_PACKED_H

#include "anygpu/tensor.h"

/* A matrix, as codes and scales. Fill it in yourself for a weight that another program packed. Its
 * tensors have owners like any others, and may have any shape. */
typedef struct {
    const char *format;
    int64_t rows, columns; /* the columns are a multiple of 8, and of a GGUF format's block */
    ag_tensor *bytes;      /* uint8 */
    ag_tensor *scales;     /* NULL for GGUF's formats; optional where a code is a byte */
    int64_t group;         /* neighbouring elements that share a scale; a multiple of 8 */
} ag_packed;

/* Rounds a matrix to "nf4", "fp4", "int4" or "int8". `group` must divide its count of elements. On
 * failure, both tensors of `packed` are NULL. */
AG_API ag_status ag_quantize(ag_tensor *weight, const char *format, int64_t group,
                             ag_packed *packed);

AG_API ag_tensor *ag_unpack(const ag_packed *weight, ag_dtype dtype);

/* Like ag_linear. The input and the bias have gradients. The weight is decoded as it is loaded, but
 * hundreds of rows on matrix units get a passing copy of it, of 128 MiB at most. */
AG_API ag_tensor *ag_packed_linear(ag_tensor *input, const ag_packed *weight, ag_tensor *bias);

#endif
