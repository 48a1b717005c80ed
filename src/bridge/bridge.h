/* What the PyTorch shim may call. The library exports no private function, so they reach the shim
 * as one table. It is locked to the version: the shim is built from the headers that the library
 * was built from, and C++ can read every header named here. */
#ifndef ANYGPU_BRIDGE_BRIDGE_H
#define ANYGPU_BRIDGE_BRIDGE_H

#include "ops/activations.h"
#include "ops/attention.h"
#include "ops/creation.h"
#include "ops/images.h"
#include "ops/indexing.h"
#include "ops/losses.h"
#include "ops/matmul.h"
#include "ops/moments.h"
#include "ops/norms.h"
#include "ops/optimizers.h"
#include "ops/pointwise.h"
#include "ops/random.h"
#include "ops/reductions.h"
#include "ops/resampling.h"
#include "ops/scaling.h"
#include "ops/scans.h"
#include "ops/transposed.h"
#include "ops/views.h"
#include "stream/fallbacks.h"

struct stream *device_stream(ag_device *device);
int64_t device_memory_bytes(ag_device *device);

/* With one reference. */
ag_status storage_create(struct stream *stream, int64_t bytes, struct storage **created);
/* Adds a reference, and returns the storage's size in bytes. */
int64_t storage_share(struct storage *storage);
/* Uploads straight into a contiguous target. */
void op_upload_into(struct frame *frame, const struct view *target, const void *data);

/* Declared again, since their own headers are C's alone. */
void storage_release(struct storage *storage); /* NOLINT(readability-redundant-declaration) */
ag_status
stream_flush_if_due(struct stream *stream); /* NOLINT(readability-redundant-declaration) */

/* clang-format off */
#define BRIDGE_FUNCTIONS(X)                                                                        \
    X(device_stream) X(device_memory_bytes) X(stream_flush_if_due)                                 \
    X(fallbacks_check_setting) X(fallbacks_note) X(fallbacks_entry)                                \
    X(storage_create) X(storage_share) X(storage_release)                                          \
    X(frame_alias) X(frame_close) X(dimensions_from_dims)                                          \
    X(op_upload_into) X(op_to_host) X(op_copy_into) X(op_empty) X(op_full) X(op_sequence)          \
    X(op_cast) X(op_clone) X(op_contiguous) X(op_widen)                                            \
    X(op_squeeze) X(op_unsqueeze)                                                                  \
    X(op_pointwise) X(op_pointwise_into) X(op_add_combined)                                        \
    X(op_reduce) X(op_norm) X(op_drop_dimensions) X(op_softmax) X(op_softmax_gradient)             \
    X(op_matmul) X(op_add_product) X(op_layer_norm) X(op_layer_norm_gradients)                     \
    X(op_linear) X(op_linear_weight_gradient)                                                      \
    X(op_rms_norm) X(op_group_norm) X(op_group_norm_gradients)                                     \
    X(op_batch_norm) X(op_batch_norm_gradients) X(op_running_moments)                              \
    X(op_variance) X(op_cumulative_sum) X(op_gelu) X(op_gelu_gradient)                             \
    X(op_transposed_conv) X(op_resize_nearest) X(op_resize_nearest_gradient)                       \
    X(op_adaptive_average) X(op_adaptive_average_gradient)                                         \
    X(op_sgd_step) X(op_adam_step) X(op_unscale) X(op_update_scale)                                \
    X(op_index) X(op_mask_indices) X(op_is_in)                                                     \
    X(op_conv) X(op_conv_input_gradient) X(op_conv_weight_gradient) X(op_conv_bias_gradient)       \
    X(op_conv_arrange_gradient)                                                                    \
    X(op_volume_conv) X(op_volume_conv_input_gradient) X(op_volume_conv_weight_gradient)           \
    X(op_max_pool) X(op_average_pool) X(op_pool_gradient)                                          \
    X(op_weighted_nll_loss) X(op_weighted_nll_loss_gradient)                                       \
    X(op_cross_entropy) X(op_cross_entropy_gradient)                                               \
    X(op_distance_loss) X(op_distance_loss_gradient)                                               \
    X(op_uniform) X(op_normal) X(op_bernoulli) X(op_random_integers)                               \
    X(op_dropout_mask) X(op_dropout)                                                               \
    X(op_gather) X(op_index_select) X(op_embedding_gradient) X(op_masked_select)                   \
    X(op_triangle) X(op_concatenate) X(op_attention) X(op_attention_gradients)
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
