/* Layer, root-mean-square, group and batch normalization. */
#ifndef ANYGPU_OPS_NN_NORMS_H
#define ANYGPU_OPS_NN_NORMS_H

#include "ops/core/frame.h"

/* The weight and the bias may be NULL. */
struct norm_operands {
    const struct view *input, *weight, *bias;
};

/* The statistics that a norm keeps for its gradients. It never computes them narrower than float32.
 */
struct moments {
    const struct view *mean, *inverse_deviation;
};

/* The gradients of the input, the weight and the bias. The caller says which are `wanted`. */
struct norm_gradients {
    bool wanted[3];
    const struct view *results[3];
};

/* ---- Over the last `dimensions`, which the moments keep with size 1 */

const struct view *op_layer_norm(struct frame *, const struct norm_operands *, int dimensions,
                                 double epsilon, struct moments *moments);
/* RMS norm subtracts no mean, and leaves the mean in `moments` NULL. */
const struct view *op_rms_norm(struct frame *, const struct norm_operands *, int dimensions,
                               double epsilon, struct moments *moments);
/* The gradients of layer norm or of RMS norm. */
void op_layer_norm_gradients(struct frame *, const struct view *gradient,
                             const struct norm_operands *, int dimensions, const struct moments *,
                             struct norm_gradients *);

/* ---- Of [batch, channels, ...], with a weight and a bias for each channel */

/* The moments are [batch, groups]. */
const struct view *op_group_norm(struct frame *, const struct norm_operands *, int64_t groups,
                                 double epsilon, struct moments *moments);
void op_group_norm_gradients(struct frame *, const struct view *gradient,
                             const struct norm_operands *, int64_t groups, const struct moments *,
                             struct norm_gradients *);

struct batch_statistics {
    const struct view *running_mean, *running_variance; /* in training, both may be NULL */
    bool training; /* uses the batch's own moments, and moves the running ones towards them */
    double momentum, epsilon;
};

/* The moments are [channels]. */
const struct view *op_batch_norm(struct frame *, const struct norm_operands *,
                                 const struct batch_statistics *, struct moments *moments);
/* The moments that batch norm uses when it is not training. */
struct moments op_running_moments(struct frame *, const struct batch_statistics *);
void op_batch_norm_gradients(struct frame *, const struct view *gradient,
                             const struct norm_operands *, bool training, const struct moments *,
                             struct norm_gradients *);

/* ---- Batch norm in steps, for a batch that several processes share. All but the input, the
 * gradient and the parts are [channels]. */

struct moments op_batch_moments(struct frame *, const struct view *input,
                                const struct batch_statistics *);
/* The moments of the whole batch, from those of its parts, which are [parts, channels]. `counts` is
 * [parts]. */
struct moments op_join_moments(struct frame *, const struct moments *parts,
                               const struct view *counts, const struct batch_statistics *);
const struct view *op_batch_norm_by(struct frame *, const struct norm_operands *,
                                    const struct moments *);

/* Sums of a gradient, and of its product with the input less its mean. */
struct batch_sums {
    const struct view *plain, *centered;
};

struct batch_sums op_batch_sums(struct frame *, const struct view *gradient,
                                const struct view *input, const struct moments *);
/* The sums and the moments are the whole batch's. */
const struct view *op_batch_norm_input_gradient(struct frame *, const struct view *gradient,
                                                const struct norm_operands *,
                                                const struct moments *, struct batch_sums,
                                                const struct view *counts);

#endif
