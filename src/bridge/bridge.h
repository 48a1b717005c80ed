/* What the PyTorch shim may call. The library exports no private function, so they reach the shim
 * as one table. It is locked to the version: the shim is built from the headers that the library
 * was built from, and C++ can read every header named here. */
#ifndef ANYGPU_BRIDGE_BRIDGE_H
#define ANYGPU_BRIDGE_BRIDGE_H

#include "base/span.h"
#include "bridge/operators.h" /* written by cmake/list_operators.cmake */
#include "routes/chosen.h"
#include "stream/backups.h"
#include "stream/fallbacks.h"
#include "stream/guards.h"
#include "stream/receipts.h"
#include "stream/recording/recording.h"

const struct dtype_row *dtype_row_of(ag_dtype dtype);

struct stream *device_stream(ag_device *device);
int64_t device_memory_bytes(ag_device *device);
/* Whether it is a GPU with float64 of its own. */
bool device_has_float64_units(ag_device *device);
bool device_has_matrix_units(ag_device *device, ag_dtype dtype);

/* With one reference. */
ag_status storage_create(struct stream *stream, int64_t bytes, struct storage **created);
/* Adds a reference, and returns the storage's size in bytes. */
int64_t storage_share(struct storage *storage);
/* Uploads straight into a contiguous target. */
void op_upload_into(struct frame *frame, const struct view *target, const void *data);
/* Begins to read the values that the input has now. NULL on failure. */
struct receipt *op_begin_read(struct frame *frame, const struct view *input);

/* Declared again, since their own headers are C's alone. */
/* NOLINTBEGIN(readability-redundant-declaration) */
void storage_release(struct storage *storage);
bool storage_is_tainted(const struct storage *storage);
ag_status storage_inherit_taint(struct storage *heir, struct storage *source);
ag_status stream_flush(struct stream *stream);
ag_status stream_flush_if_due(struct stream *stream);
ag_status stream_finish(struct stream *stream);
ag_status stream_has_had_fault(struct stream *stream, bool *had);
ag_status stream_change_memory_limit(struct stream *stream, int64_t bytes);
int64_t stream_peak_reserved_bytes(struct stream *stream);
void stream_restart_peak_reserved(struct stream *stream);
bool stream_is_orphaned(const struct stream *stream);
bool is_main_thread(void);
double clock_seconds(void);
void trace_listen(void (*listener)(const struct span *));
/* NOLINTEND(readability-redundant-declaration) */

/* clang-format off */
#define BRIDGE_FUNCTIONS(X)                                                                        \
    BRIDGE_OPERATORS(X) X(clock_seconds) X(device_has_float64_units) X(device_memory_bytes)        \
    X(device_stream) X(dimensions_from_dims) X(dtype_row_of) X(fallbacks_entry) X(fallbacks_note)  \
    X(fallbacks_start) X(frame_alias) X(frame_close) X(is_main_thread) X(layout_make_dense_among)  \
    X(op_upload_into) X(routes_count_chosen) X(routes_open_chosen) X(storage_create)               \
    X(storage_guard) X(storage_inherit_taint) X(storage_is_tainted) X(storage_release)             \
    X(storage_share) X(stream_change_memory_limit) X(stream_finish) X(stream_flush)                \
    X(stream_flush_if_due) X(stream_has_had_fault) X(stream_is_orphaned)                           \
    X(stream_peak_reserved_bytes) X(stream_restart_peak_reserved) X(trace_listen)                  \
    X(update_add_gradient) X(update_begin) X(update_end) X(update_is_spoiled) X(capture_begin)     \
    X(capture_end) X(is_capturing) X(capture_upload_from) X(recording_free) X(recording_replay)    \
    X(op_begin_read) X(stream_abandon_read) X(stream_end_read) X(device_has_matrix_units)          \
    X(backup_create) X(backup_locate) X(backup_free)
/* clang-format on */

#ifdef __cplusplus
#define NAMED_OUTSIDE(name) ::name
#else
#define NAMED_OUTSIDE(name) name
#endif

struct bridge {
#define BRIDGE_MEMBER(name)                                                                        \
    __typeof__(NAMED_OUTSIDE(name)) *name; /* NOLINT(bugprone-macro-parentheses) */
    BRIDGE_FUNCTIONS(BRIDGE_MEMBER)
#undef BRIDGE_MEMBER
};

/* Not a public function. NULL unless `version` is this library's. */
AG_API const struct bridge *ag_private_bridge(const char *version);

#endif
