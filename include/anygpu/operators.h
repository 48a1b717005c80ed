/* Operators. Broadcasting, type promotion and edge cases follow the PyTorch function of the same
 * name. Operands must be on one device. Ownership and errors are described in scope.h. */
#ifndef ANYGPU_OPERATORS_H
#define ANYGPU_OPERATORS_H

#include "anygpu/tensor.h"

/* ---- Pointwise. Any operand may be an ag_number or an ag_integer, if one is a tensor. Where
 * an operand has no gradient, the call fails if that operand requires one. */

/* Signs and rounding */
AG_API ag_tensor *ag_neg(ag_tensor *input);
AG_API ag_tensor *ag_abs(ag_tensor *input);
AG_API ag_tensor *ag_sign(ag_tensor *input);
AG_API ag_tensor *ag_floor(ag_tensor *input);
AG_API ag_tensor *ag_ceil(ag_tensor *input);
AG_API ag_tensor *ag_round(ag_tensor *input); /* halves go to the even neighbour */
AG_API ag_tensor *ag_trunc(ag_tensor *input);
AG_API ag_tensor *ag_frac(ag_tensor *input);

/* Powers and logarithms */
AG_API ag_tensor *ag_square(ag_tensor *input);
AG_API ag_tensor *ag_reciprocal(ag_tensor *input);
AG_API ag_tensor *ag_sqrt(ag_tensor *input);
AG_API ag_tensor *ag_rsqrt(ag_tensor *input);
AG_API ag_tensor *ag_exp(ag_tensor *input);
AG_API ag_tensor *ag_exp2(ag_tensor *input);
AG_API ag_tensor *ag_expm1(ag_tensor *input);
AG_API ag_tensor *ag_log(ag_tensor *input);
AG_API ag_tensor *ag_log2(ag_tensor *input);
AG_API ag_tensor *ag_log10(ag_tensor *input);
AG_API ag_tensor *ag_log1p(ag_tensor *input);

/* Trigonometric and hyperbolic functions */
AG_API ag_tensor *ag_sin(ag_tensor *input);
AG_API ag_tensor *ag_cos(ag_tensor *input);
AG_API ag_tensor *ag_tan(ag_tensor *input);
AG_API ag_tensor *ag_asin(ag_tensor *input);
AG_API ag_tensor *ag_acos(ag_tensor *input);
AG_API ag_tensor *ag_atan(ag_tensor *input);
AG_API ag_tensor *ag_sinh(ag_tensor *input);
AG_API ag_tensor *ag_cosh(ag_tensor *input);
AG_API ag_tensor *ag_tanh(ag_tensor *input);
AG_API ag_tensor *ag_asinh(ag_tensor *input);
AG_API ag_tensor *ag_acosh(ag_tensor *input);
AG_API ag_tensor *ag_atanh(ag_tensor *input);
AG_API ag_tensor *ag_sinc(ag_tensor *input); /* sin(pi x) / (pi x) */

/* Special functions, as in torch.special */
AG_API ag_tensor *ag_erf(ag_tensor *input);
AG_API ag_tensor *ag_erfc(ag_tensor *input);
AG_API ag_tensor *ag_erfcx(ag_tensor *input);
AG_API ag_tensor *ag_erfinv(ag_tensor *input);
AG_API ag_tensor *ag_ndtri(ag_tensor *input);
AG_API ag_tensor *ag_log_ndtr(ag_tensor *input);
AG_API ag_tensor *ag_entr(ag_tensor *input);
AG_API ag_tensor *ag_lgamma(ag_tensor *input);
AG_API ag_tensor *ag_digamma(ag_tensor *input);
/* The regularized lower and upper incomplete gamma functions. `shape` has no gradient. */
AG_API ag_tensor *ag_igamma(ag_tensor *shape, ag_tensor *input);
AG_API ag_tensor *ag_igammac(ag_tensor *shape, ag_tensor *input);

/* Activations that have no settings. The others are further down. */
AG_API ag_tensor *ag_sigmoid(ag_tensor *input);
AG_API ag_tensor *ag_log_sigmoid(ag_tensor *input);
AG_API ag_tensor *ag_hardsigmoid(ag_tensor *input);
AG_API ag_tensor *ag_hardswish(ag_tensor *input);
AG_API ag_tensor *ag_relu(ag_tensor *input);
AG_API ag_tensor *ag_silu(ag_tensor *input);
AG_API ag_tensor *ag_mish(ag_tensor *input);

/* Arithmetic. In ag_floor_divide, ag_fmod and ag_remainder, an integer divisor of 0 fails, or
 * spoils the result with AG_BAD_VALUE; see ag_wait. */
AG_API ag_tensor *ag_add(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_sub(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_mul(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_div(ag_tensor *left, ag_tensor *right);          /* integers give float32 */
AG_API ag_tensor *ag_floor_divide(ag_tensor *left, ag_tensor *right); /* no gradient */
AG_API ag_tensor *ag_fmod(ag_tensor *left, ag_tensor *right);         /* signed as `left` is */
AG_API ag_tensor *ag_remainder(ag_tensor *left, ag_tensor *right);    /* signed as `right` is */
AG_API ag_tensor *ag_pow(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_maximum(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_minimum(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_fmax(ag_tensor *left, ag_tensor *right); /* ignores a NaN */
AG_API ag_tensor *ag_fmin(ag_tensor *left, ag_tensor *right); /* ignores a NaN */
AG_API ag_tensor *ag_atan2(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_hypot(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_copysign(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_logaddexp(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_logaddexp2(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_xlogy(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_xlog1py(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_heaviside(ag_tensor *left, ag_tensor *right); /* no gradient */

AG_API ag_tensor *ag_where(ag_tensor *condition, ag_tensor *chosen, ag_tensor *otherwise);
AG_API ag_tensor *ag_clamp(ag_tensor *input, ag_tensor *low, ag_tensor *high);
AG_API ag_tensor *ag_lerp(ag_tensor *start, ag_tensor *end, ag_tensor *weight);

/* Tests, comparisons and logic, which give bools */
AG_API ag_tensor *ag_isnan(ag_tensor *input);
AG_API ag_tensor *ag_isposinf(ag_tensor *input);
AG_API ag_tensor *ag_isneginf(ag_tensor *input);
AG_API ag_tensor *ag_signbit(ag_tensor *input);
AG_API ag_tensor *ag_logical_not(ag_tensor *input);
AG_API ag_tensor *ag_eq(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_ne(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_lt(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_le(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_gt(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_ge(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_logical_and(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_logical_or(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_logical_xor(ag_tensor *left, ag_tensor *right);

/* Functions of integers */
AG_API ag_tensor *ag_bitwise_not(ag_tensor *input);
AG_API ag_tensor *ag_bitwise_and(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_bitwise_or(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_bitwise_xor(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_gcd(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_lcm(ag_tensor *left, ag_tensor *right);
AG_API ag_tensor *ag_bitwise_left_shift(ag_tensor *input, ag_tensor *bits);
AG_API ag_tensor *ag_bitwise_right_shift(ag_tensor *input, ag_tensor *bits);

/* ---- In place. `source` is broadcast to `target` and may overlap it. autograd.h says which
 * targets can be differentiated. */

AG_API ag_status ag_copy_(ag_tensor *target, ag_tensor *source); /* from any dtype or device */
AG_API ag_status ag_fill_(ag_tensor *target, double value);
AG_API ag_status ag_add_(ag_tensor *target, ag_tensor *source);
AG_API ag_status ag_sub_(ag_tensor *target, ag_tensor *source);
AG_API ag_status ag_mul_(ag_tensor *target, ag_tensor *source);
AG_API ag_status ag_div_(ag_tensor *target, ag_tensor *source);
AG_API ag_status ag_relu_(ag_tensor *target);

/* ---- Reductions over `dimensions`, or AG_ALL. `keep` leaves those in place with size 1. */

AG_API ag_tensor *ag_sum(ag_tensor *input, ag_dims dimensions, bool keep); /* integers: int64 */
AG_API ag_tensor *ag_prod(ag_tensor *input, ag_dims dimensions, bool keep);
AG_API ag_tensor *ag_mean(ag_tensor *input, ag_dims dimensions, bool keep);
AG_API ag_tensor *ag_var(ag_tensor *input, ag_dims dimensions, bool keep); /* divides by n - 1 */
AG_API ag_tensor *ag_amax(ag_tensor *input, ag_dims dimensions, bool keep);
AG_API ag_tensor *ag_amin(ag_tensor *input, ag_dims dimensions, bool keep);
AG_API ag_tensor *ag_any(ag_tensor *input, ag_dims dimensions, bool keep);
AG_API ag_tensor *ag_all(ag_tensor *input, ag_dims dimensions, bool keep);
/* The first extreme's position, as int64, counted row-major over the reduced dimensions. */
AG_API ag_tensor *ag_argmax(ag_tensor *input, ag_dims dimensions, bool keep);
AG_API ag_tensor *ag_argmin(ag_tensor *input, ag_dims dimensions, bool keep);

/* Running sums along `dimension`. Integers give int64. */
AG_API ag_tensor *ag_cumsum(ag_tensor *input, int dimension);

/* ---- Picking and joining. An index holds integers from 0. One that is out of range spoils the
 * result with AG_BAD_INDEX; see ag_wait. */

/* The rows of `table`, [rows, width], that `index` names: [the index's shape, width]. */
AG_API ag_tensor *ag_embedding(ag_tensor *table, ag_tensor *index);
/* An element along `dimension` for each of `index`, which has the input's rank. */
AG_API ag_tensor *ag_gather(ag_tensor *input, int dimension, ag_tensor *index);
/* A whole slice for each element of the vector `index`. */
AG_API ag_tensor *ag_index_select(ag_tensor *input, int dimension, ag_tensor *index);
/* The reverse: writes the slices of `source` where `index`, which must not repeat, says. It cannot
 * be differentiated. */
AG_API ag_status ag_index_copy_(ag_tensor *target, int dimension, ag_tensor *index,
                                ag_tensor *source);
/* Joins one or more tensors that differ only along `dimension`. */
AG_API ag_tensor *ag_cat(ag_tensors parts, int dimension);
/* The int64 positions that sort `input`. Equals keep their order, and NaN is the largest. */
AG_API ag_tensor *ag_argsort(ag_tensor *input, int dimension, bool descending);
/* Draws `count` positions from a vector of weights, or from each row of a matrix. Weights that are
 * negative, not finite or all zero spoil the result with AG_BAD_VALUE; see ag_wait. */
AG_API ag_tensor *ag_multinomial(ag_tensor *weights, int64_t count, bool with_replacement);

/* ---- Products */

/* Vectors, matrices, or batches of matrices, which broadcast. */
AG_API ag_tensor *ag_matmul(ag_tensor *left, ag_tensor *right);
/* input [..., in] times weight [out, in] transposed, plus bias [out], which may be NULL. */
AG_API ag_tensor *ag_linear(ag_tensor *input, ag_tensor *weight, ag_tensor *bias);

/* A zero asks for the default. */
typedef struct ag_attention_options {
    bool causal;     /* query i sees keys 0 to i */
    ag_tensor *mask; /* true where a query sees a key, or floats added to the scores; no gradient */
    double dropout;  /* of the weights */
    double scale;    /* of the scores; 1 / sqrt(width) */
} ag_attention_options;

/* PyTorch's scaled_dot_product_attention, in memory that grows only with the length. The operands
 * are [batch, heads, length, width], not empty, float32 or narrower, and at most 256 wide. Groups
 * of the query's heads may share a head of keys and values. The mask broadcasts to [batch, heads,
 * queries, keys]. `options` may be NULL. */
AG_API ag_tensor *ag_attention(ag_tensor *query, ag_tensor *key, ag_tensor *value,
                               const ag_attention_options *options);

/* ---- Norms. The weight and the bias are vectors, and either may be NULL. */

/* These two are over the last dimension. */
AG_API ag_tensor *ag_layer_norm(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                double epsilon);
AG_API ag_tensor *ag_rms_norm(ag_tensor *input, ag_tensor *weight, double epsilon);
/* Of [batch, channels, ...], over each of `groups` equal runs of channels. */
AG_API ag_tensor *ag_group_norm(ag_tensor *input, int64_t groups, ag_tensor *weight,
                                ag_tensor *bias, double epsilon);

typedef struct ag_running_moments {
    ag_tensor *mean, *variance; /* [channels] */
    double momentum;            /* the share of a new batch in them; PyTorch's is 0.1 */
} ag_running_moments;

/* Of [batch, channels, ...], over all but the channels. Training uses the batch's own moments, and
 * updates `running` in place unless it is NULL. Otherwise it uses `running`. */
AG_API ag_tensor *ag_batch_norm(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                const ag_running_moments *running, bool training, double epsilon);

/* ---- Images: floats narrower than float64, [batch, channels, height, width]. Pairs are {vertical,
 * horizontal}. Options may be NULL, and a zero in them asks for the default. */

typedef struct ag_conv2d_options {
    int stride[2];   /* 1 */
    int padding[2];  /* 0 */
    int dilation[2]; /* 1 */
    int groups;      /* 1 */
} ag_conv2d_options;

typedef struct ag_pool2d_options {
    int stride[2];        /* the window's size */
    int padding[2];       /* 0 */
    int dilation[2];      /* 1; for ag_max_pool2d only */
    bool ceil_mode;       /* keep a last window that hangs over the edge */
    bool exclude_padding; /* leave the padding out of an average's divisor */
} ag_pool2d_options;

/* weight is [out channels, channels / groups, height, width]; bias may be NULL. */
AG_API ag_tensor *ag_conv2d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                            const ag_conv2d_options *options);
/* `window` holds one size for a square, or two. */
AG_API ag_tensor *ag_max_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options);
AG_API ag_tensor *ag_avg_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options);

/* ---- Activations, of floats */

AG_API ag_tensor *ag_gelu(ag_tensor *input, bool approximate); /* by tanh, as in GPT-2 */
AG_API ag_tensor *ag_leaky_relu(ag_tensor *input, double slope);
AG_API ag_tensor *ag_elu(ag_tensor *input, double alpha);
AG_API ag_tensor *ag_softplus(ag_tensor *input, double beta);
AG_API ag_tensor *ag_hardshrink(ag_tensor *input, double lambda);
AG_API ag_tensor *ag_softshrink(ag_tensor *input, double lambda);
/* The input is first clamped to [epsilon, 1 - epsilon], unless `epsilon` is negative. */
AG_API ag_tensor *ag_logit(ag_tensor *input, double epsilon);
/* Leaky ReLU of [batch, channels, ...]. `weight` is a vector of one slope, or one for each channel.
 */
AG_API ag_tensor *ag_prelu(ag_tensor *input, ag_tensor *weight);
/* The first half along `dimension`, times the sigmoid of the second half. */
AG_API ag_tensor *ag_glu(ag_tensor *input, int dimension);
AG_API ag_tensor *ag_softmax(ag_tensor *input, int dimension);
AG_API ag_tensor *ag_log_softmax(ag_tensor *input, int dimension);
/* While training, zeroes elements with the given probability and scales the rest up. */
AG_API ag_tensor *ag_dropout(ag_tensor *input, double probability, bool training);
/* The same for whole channels of [batch, channels, height, width]. */
AG_API ag_tensor *ag_dropout2d(ag_tensor *input, double probability, bool training);

/* ---- Losses */

typedef enum ag_reduction { AG_MEAN = 0, AG_SUM = 1, AG_NO_REDUCTION = 2 } ag_reduction;

/* `input` is [classes] or [batch, classes, ...], and `target` holds class numbers in that shape
 * less the classes. A number out of range spoils the result with AG_BAD_INDEX; see ag_wait. */
AG_API ag_tensor *ag_nll_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction);
/* The same, of scores before their softmax. Samples of AG_IGNORED_CLASS do not count. */
enum { AG_IGNORED_CLASS = -100 };
AG_API ag_tensor *ag_cross_entropy(ag_tensor *input, ag_tensor *target, ag_reduction reduction);
/* `input` and `target` have the same shape. */
AG_API ag_tensor *ag_mse_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction);
AG_API ag_tensor *ag_l1_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction);
AG_API ag_tensor *ag_huber_loss(ag_tensor *input, ag_tensor *target, double delta,
                                ag_reduction reduction);
AG_API ag_tensor *ag_binary_cross_entropy_with_logits(ag_tensor *input, ag_tensor *target,
                                                      ag_reduction reduction);

#endif
