/* What the PyTorch shim may call. The library exports no private function, so they reach the shim
 * as one table. It is locked to the version: the shim is built from the headers that the library
 * was built from, and C++ can read every header named here. */
#ifndef ANYGPU_BRIDGE_BRIDGE_H
#define ANYGPU_BRIDGE_BRIDGE_H

#include "base/span.h"
#include "ops/activations.h"
#include "ops/arithmetic.h"
#include "ops/attention.h"
#include "ops/bags.h"
#include "ops/boxes.h"
#include "ops/checks.h"
#include "ops/creation.h"
#include "ops/ctc.h"
#include "ops/distances.h"
#include "ops/distributions.h"
#include "ops/float8.h"
#include "ops/fourier.h"
#include "ops/grids.h"
#include "ops/grouped.h"
#include "ops/images.h"
#include "ops/indexing.h"
#include "ops/margins.h"
#include "ops/masks.h"
#include "ops/matmul.h"
#include "ops/moments.h"
#include "ops/norms.h"
#include "ops/optimizers.h"
#include "ops/patches.h"
#include "ops/pointwise.h"
#include "ops/pointwise_losses.h"
#include "ops/pooling.h"
#include "ops/ranks.h"
#include "ops/reductions.h"
#include "ops/reordering.h"
#include "ops/resampling.h"
#include "ops/scaling.h"
#include "ops/scans.h"
#include "ops/scattering.h"
#include "ops/sequences.h"
#include "ops/sorting.h"
#include "ops/transposed.h"
#include "ops/views.h"
#include "routes/chosen.h"
#include "stream/fallbacks.h"
#include "stream/guards.h"

struct stream *device_stream(ag_device *device);
int64_t device_memory_bytes(ag_device *device);
/* Whether it is a GPU with float64 of its own. */
bool device_has_float64_units(ag_device *device);

/* With one reference. */
ag_status storage_create(struct stream *stream, int64_t bytes, struct storage **created);
/* Adds a reference, and returns the storage's size in bytes. */
int64_t storage_share(struct storage *storage);
/* Uploads straight into a contiguous target. */
void op_upload_into(struct frame *frame, const struct view *target, const void *data);

/* Declared again, since their own headers are C's alone. */
/* NOLINTBEGIN(readability-redundant-declaration) */
void storage_release(struct storage *storage);
bool storage_is_tainted(const struct storage *storage);
ag_status storage_inherit_taint(struct storage *heir, const struct storage *source);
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
    X(clock_seconds) X(device_has_float64_units) X(device_memory_bytes) X(device_stream)           \
    X(dimensions_from_dims) X(fallbacks_entry) X(fallbacks_note) X(fallbacks_start) X(frame_alias) \
    X(frame_close) X(is_main_thread) X(layout_make_dense_among) X(routes_count_chosen)             \
    X(routes_open_chosen) X(storage_create) X(storage_guard) X(storage_inherit_taint)              \
    X(storage_is_tainted) X(storage_release) X(storage_share) X(stream_change_memory_limit)        \
    X(stream_finish) X(stream_flush_if_due) X(stream_has_had_fault) X(stream_is_orphaned)          \
    X(stream_peak_reserved_bytes) X(stream_restart_peak_reserved) X(trace_listen)                  \
    X(update_add_gradient) X(update_begin) X(update_end) X(update_is_spoiled) X(op_adagrad_step)   \
    X(op_adam_step) X(op_add_combined) X(op_add_product) X(op_align_regions)                       \
    X(op_align_regions_gradient) X(op_attention) X(op_attention_bias_gradient)                     \
    X(op_attention_gradients) X(op_attention_logarithms) X(op_attention_restore)                   \
    X(op_average_pool2d) X(op_bags) X(op_bags_gradient) X(op_bags_weight_gradient)                 \
    X(op_batch_moments) X(op_batch_norm) X(op_batch_norm_by) X(op_batch_norm_gradients)            \
    X(op_batch_norm_input_gradient) X(op_batch_sums) X(op_bernoulli) X(op_bernoulli_of)            \
    X(op_binary_entropy) X(op_binary_entropy_gradient) X(op_binomial) X(op_cast) X(op_cauchy)      \
    X(op_chain) X(op_clone) X(op_complex) X(op_complex_matmul) X(op_concatenate) X(op_contiguous)  \
    X(op_conv) X(op_conv_arrange_gradient) X(op_conv_bias_gradient) X(op_conv_input_gradient)      \
    X(op_conv_weight_gradient) X(op_copy_into) X(op_count_values) X(op_cross) X(op_cross_entropy)  \
    X(op_cross_entropy_gradient) X(op_ctc_loss) X(op_ctc_loss_gradient) X(op_decode_float8)        \
    X(op_dirichlet) X(op_distance_loss) X(op_distance_loss_gradient) X(op_distances)               \
    X(op_distances_gradient) X(op_distinct) X(op_divide) X(op_drop_dimensions) X(op_dropout)       \
    X(op_dropout_mask) X(op_elu) X(op_elu_gradient) X(op_embedding_gradient) X(op_empty)           \
    X(op_encode_float8) X(op_exponential) X(op_flatten) X(op_flip) X(op_fourier) X(op_full)        \
    X(op_gamma) X(op_gather) X(op_gelu) X(op_gelu_gradient) X(op_geometric) X(op_glu)              \
    X(op_glu_gradient) X(op_grid_sample) X(op_grid_sample_gradients) X(op_group_norm)              \
    X(op_group_norm_gradients) X(op_grouped_matmul) X(op_hinge_loss) X(op_hinge_loss_gradient)     \
    X(op_histogram) X(op_huber_loss) X(op_huber_loss_gradient) X(op_identity) X(op_index)          \
    X(op_index_put) X(op_index_select) X(op_integer_histogram) X(op_is_in) X(op_join_moments)      \
    X(op_join_pages) X(op_layer_norm) X(op_layer_norm_gradients) X(op_limit_attention)             \
    X(op_limit_norms) X(op_linear) X(op_linear_weight_gradient) X(op_log_normal)                   \
    X(op_mask_indices) X(op_masked_scatter) X(op_masked_select) X(op_matmul) X(op_max_pool2d)      \
    X(op_median_position) X(op_merge_dimensions) X(op_mirror_spectrum) X(op_mode_position)         \
    X(op_multilabel_loss) X(op_multilabel_loss_gradient) X(op_multinomial) X(op_narrow)            \
    X(op_next_after) X(op_nonzero) X(op_norm) X(op_normal) X(op_normal_of) X(op_pack_sequences)    \
    X(op_pad) X(op_pad_gradient) X(op_pad_sequences) X(op_pair_distances)                          \
    X(op_pair_distances_gradient) X(op_patches) X(op_patches_gradient) X(op_permutation)           \
    X(op_pointwise) X(op_pointwise_into) X(op_poisson) X(op_polar) X(op_pool2d_gradient)           \
    X(op_pool_average) X(op_pool_average_gradient) X(op_pool_maximum) X(op_random_integers)        \
    X(op_random_slopes) X(op_rank_position) X(op_reduce) X(op_repeated_positions)                  \
    X(op_replace_non_finite) X(op_reshape) X(op_resize) X(op_resize_gradient) X(op_rms_norm)       \
    X(op_roll) X(op_round_to_places) X(op_running_moments) X(op_scan) X(op_scan_positions)         \
    X(op_scatter) X(op_scatter_reduce) X(op_search_sorted) X(op_select) X(op_sequence)             \
    X(op_sgd_step) X(op_softmax) X(op_softmax_gradient) X(op_sort_order) X(op_spaced)              \
    X(op_split_dimension) X(op_spread_index) X(op_squeeze) X(op_sum_of_numbers)                    \
    X(op_suppress_overlaps) X(op_to_host) X(op_transpose) X(op_transposed_conv) X(op_triangle)     \
    X(op_unfold_gradient) X(op_uniform) X(op_unpool) X(op_unscale) X(op_unsqueeze)                 \
    X(op_update_scale) X(op_upload_into) X(op_variance) X(op_volume_conv)                          \
    X(op_volume_conv_input_gradient) X(op_volume_conv_weight_gradient) X(op_weight_norm)           \
    X(op_weight_norm_gradients) X(op_weighted_nll_loss) X(op_weighted_nll_loss_gradient)           \
    X(op_wide_add_product) X(op_wide_matmul) X(op_widen) X(op_with_trailing) X(op_zeros)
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
