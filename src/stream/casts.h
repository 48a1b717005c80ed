/* The latest casts of matrices from bytes to floats. A product with such a matrix can read the
 * bytes instead, and if nothing else reads it, the planner then leaves the cast out. */
#ifndef ANYGPU_STREAM_CASTS_H
#define ANYGPU_STREAM_CASTS_H

#include "ir/packing.h"
#include "stream/storage.h"

enum { REMEMBERED_CASTS = 4 };

/* It keeps neither storage alive, and holds only until one of them is written. */
struct cast {
    struct storage *result, *codes;
    uint64_t result_version, codes_version;
    int64_t offset; /* of the first code */
    enum format format;
    ag_dtype dtype; /* of the result */
};

/* `result` has just been given the values of `codes`. Only large and dense matrices count. */
void remember_cast(const struct view *result, const struct view *codes, enum format format);

/* Whether `values` lie in a remembered result. If so, `codes` becomes the same view of its bytes,
 * and the caller must release their storage. */
bool recall_cast(const struct view *values, struct view *codes, enum format *format);

/* Tells the planner that the codes of a recalled cast were read in its place. */
void bypass_cast(const struct view *values);

/* Under the stream's lock, as a storage is released. */
void forget_casts(struct stream *stream, const struct storage *storage);

#endif
