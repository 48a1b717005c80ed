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

/* ---- Sorting and scans, along `dimension`. Equal elements keep their order, and NaN is the
 * largest value. */

/* Elements of an input, and their int64 positions in it. Both are NULL on failure. Outside a scope,
 * release both. */
typedef struct ag_values_and_indices {
    ag_tensor *values, *indices;
} ag_values_and_indices;

AG_API ag_values_and_indices ag_sort(ag_tensor *input, int dimension, bool descending);
/* The int64 positions that sort `input`. */
AG_API ag_tensor *ag_argsort(ag_tensor *input, int dimension, bool descending);
/* The `k` largest elements in descending order, or the `k` smallest in ascending order. */
AG_API ag_values_and_indices ag_topk(ag_tensor *input, int64_t k, int dimension, bool largest);
/* The `k`th smallest element, counting from 1. `keep` leaves the dimension in place with size 1. */
AG_API ag_values_and_indices ag_kthvalue(ag_tensor *input, int64_t k, int dimension, bool keep);
/* The lower of two middle elements, or NaN if there is a NaN. */
AG_API ag_values_and_indices ag_median(ag_tensor *input, int dimension, bool keep);

/* Running sums and products. Integers give int64. */
AG_API ag_tensor *ag_cumsum(ag_tensor *input, int dimension);
AG_API ag_tensor *ag_cumprod(ag_tensor *input, int dimension);
/* log(cumsum(exp(input))) of floats, without overflow. */
AG_API ag_tensor *ag_logcumsumexp(ag_tensor *input, int dimension);
/* Running maxima and minima, each with the last position at which it was seen. */
AG_API ag_values_and_indices ag_cummax(ag_tensor *input, int dimension);
AG_API ag_values_and_indices ag_cummin(ag_tensor *input, int dimension);

/* ---- Indexing. An index holds integers from 0. One that is out of range spoils the
 * result with AG_BAD_INDEX; see ag_wait. */

/* The rows of `table`, [rows, width], that `index` names: [the index's shape, width]. */
AG_API ag_tensor *ag_embedding(ag_tensor *table, ag_tensor *index);
/* An element along `dimension` for each of `index`, which has the input's rank. */
AG_API ag_tensor *ag_gather(ag_tensor *input, int dimension, ag_tensor *index);
/* A whole slice for each element of the vector `index`. */
AG_API ag_tensor *ag_index_select(ag_tensor *input, int dimension, ag_tensor *index);
/* A copy of `input`, with each element of `source` written where `index` says along `dimension`.
 * `index` has the input's rank, and `source` is a number or has the index's shape. Where indices
 * repeat, the last value stays. */
AG_API ag_tensor *ag_scatter(ag_tensor *input, int dimension, ag_tensor *index, ag_tensor *source);
/* Like ag_scatter, but adds the elements, in an order that is the same on every run. */
AG_API ag_tensor *ag_scatter_add(ag_tensor *input, int dimension, ag_tensor *index,
                                 ag_tensor *source);
/* Like ag_scatter and ag_scatter_add, with a whole slice for each element of the vector `index`. */
AG_API ag_tensor *ag_index_copy(ag_tensor *input, int dimension, ag_tensor *index,
                                ag_tensor *source);
AG_API ag_tensor *ag_index_add(ag_tensor *input, int dimension, ag_tensor *index,
                               ag_tensor *source);
/* ag_index_copy in place, for an index that does not repeat. It cannot be differentiated. */
AG_API ag_status ag_index_copy_(ag_tensor *target, int dimension, ag_tensor *index,
                                ag_tensor *source);
/* Draws `count` positions from a vector of weights, or from each row of a matrix. Weights that are
 * negative, not finite or all zero spoil the result with AG_BAD_VALUE; see ag_wait. */
AG_API ag_tensor *ag_multinomial(ag_tensor *weights, int64_t count, bool with_replacement);

/* ---- Joining, reordering and padding. The results are copies. */

/* Joins one or more tensors that differ only along `dimension`. */
AG_API ag_tensor *ag_cat(ag_tensors parts, int dimension);
/* Joins one or more tensors of the same shape along a new dimension. */
AG_API ag_tensor *ag_stack(ag_tensors parts, int dimension);
/* Reverses the listed dimensions. An empty list reverses none. */
AG_API ag_tensor *ag_flip(ag_tensor *input, ag_dims dimensions);
/* Moves elements `shift` places along `dimension`. Those that leave one end enter at the other. */
AG_API ag_tensor *ag_roll(ag_tensor *input, int64_t shift, int dimension);
/* Zeroes each matrix above, or below, a diagonal. The main one is 0, and those above it positive.
 */
AG_API ag_tensor *ag_tril(ag_tensor *input, int64_t diagonal);
AG_API ag_tensor *ag_triu(ag_tensor *input, int64_t diagonal);

typedef enum ag_padding {
    AG_PAD_CONSTANT = 0,
    AG_PAD_REFLECT = 1,   /* by less than the dimension's size */
    AG_PAD_REPLICATE = 2, /* repeats the edge */
    AG_PAD_CIRCULAR = 3,  /* by 0 up to the dimension's size */
} ag_padding;

/* `amounts` is {before, after} for the last dimension, then for the one before it, and so on. A
 * negative amount crops. `value` is read only for AG_PAD_CONSTANT. */
AG_API ag_tensor *ag_pad(ag_tensor *input, ag_dims amounts, ag_padding mode, double value);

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
 * are [batch, heads, length, width], not empty, and float32 or narrower. Groups
 * of the query's heads may share a head of keys and values. The mask broadcasts to [batch, heads,
 * queries, keys]. `options` may be NULL. */
AG_API ag_tensor *ag_attention(ag_tensor *query, ag_tensor *key, ag_tensor *value,
                               const ag_attention_options *options);

/* ---- Norms. The weight and the bias are vectors, and either may be NULL. */

/* Layer norm and RMS norm are over the last dimension. */
AG_API ag_tensor *ag_layer_norm(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                double epsilon);
AG_API ag_tensor *ag_rms_norm(ag_tensor *input, ag_tensor *weight, double epsilon);
/* Normalizes [batch, channels, ...] over each of `groups` equal runs of channels. */
AG_API ag_tensor *ag_group_norm(ag_tensor *input, int64_t groups, ag_tensor *weight,
                                ag_tensor *bias, double epsilon);

typedef struct ag_running_moments {
    ag_tensor *mean, *variance; /* [channels] */
    double momentum;            /* the share of a new batch in them; PyTorch's is 0.1 */
} ag_running_moments;

/* Normalizes [batch, channels, ...] over all but the channels. Training uses the batch's own
 * moments, and updates `running` in place unless it is NULL. Otherwise it uses `running`. */
AG_API ag_tensor *ag_batch_norm(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                const ag_running_moments *running, bool training, double epsilon);

/* ---- Convolution and pooling, of floats. An input is [batch, channels] followed by [length],
 * [height, width] or [depth, height, width]. An array in the options has a value for each of those
 * spatial dimensions, in that order. Options may be NULL, and a zero in them asks for the default.
 */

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

typedef struct ag_conv_options {
    int stride[3];         /* 1 */
    int padding[3];        /* 0 */
    int dilation[3];       /* 1 */
    int groups;            /* 1 */
    int output_padding[3]; /* 0; less than the stride, and only for a transposed convolution */
} ag_conv_options;

typedef struct ag_pool_options {
    int stride[3];        /* the window's size */
    int padding[3];       /* 0 */
    int dilation[3];      /* 1; for max pooling only */
    bool ceil_mode;       /* keep a last window that hangs over the edge */
    bool exclude_padding; /* leave the padding out of an average's divisor */
} ag_pool_options;

/* weight is [out channels, channels / groups, the window's sizes]; bias may be NULL. */
AG_API ag_tensor *ag_conv1d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                            const ag_conv_options *options);
AG_API ag_tensor *ag_conv2d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                            const ag_conv2d_options *options);
AG_API ag_tensor *ag_conv3d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                            const ag_conv_options *options);
/* weight is [channels, out channels / groups, the window's sizes]; bias may be NULL. */
AG_API ag_tensor *ag_conv_transpose1d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                      const ag_conv_options *options);
AG_API ag_tensor *ag_conv_transpose2d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                      const ag_conv_options *options);
AG_API ag_tensor *ag_conv_transpose3d(ag_tensor *input, ag_tensor *weight, ag_tensor *bias,
                                      const ag_conv_options *options);

/* `window` holds a size for each spatial dimension, or one size for all of them. */
AG_API ag_tensor *ag_max_pool1d(ag_tensor *input, ag_dims window, const ag_pool_options *options);
AG_API ag_tensor *ag_max_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options);
AG_API ag_tensor *ag_max_pool3d(ag_tensor *input, ag_dims window, const ag_pool_options *options);
AG_API ag_tensor *ag_avg_pool1d(ag_tensor *input, ag_dims window, const ag_pool_options *options);
AG_API ag_tensor *ag_avg_pool2d(ag_tensor *input, ag_dims window, const ag_pool2d_options *options);
AG_API ag_tensor *ag_avg_pool3d(ag_tensor *input, ag_dims window, const ag_pool_options *options);
/* Pools to the spatial sizes in `size`, which may also be one size for all dimensions. */
AG_API ag_tensor *ag_adaptive_max_pool1d(ag_tensor *input, ag_dims size);
AG_API ag_tensor *ag_adaptive_max_pool2d(ag_tensor *input, ag_dims size);
AG_API ag_tensor *ag_adaptive_max_pool3d(ag_tensor *input, ag_dims size);
AG_API ag_tensor *ag_adaptive_avg_pool1d(ag_tensor *input, ag_dims size);
AG_API ag_tensor *ag_adaptive_avg_pool2d(ag_tensor *input, ag_dims size);
AG_API ag_tensor *ag_adaptive_avg_pool3d(ag_tensor *input, ag_dims size);

/* ---- Interpolation, of [batch, channels] followed by spatial dimensions */

typedef enum ag_interpolation {
    AG_NEAREST = 0,
    AG_NEAREST_EXACT = 1, /* measures from the centers of elements, as Pillow does */
    AG_LINEAR = 2,        /* bilinear in two dimensions, and trilinear in three */
    AG_CUBIC = 3,         /* bicubic in two dimensions, and tricubic in three */
} ag_interpolation;

typedef struct ag_interpolate_options {
    ag_interpolation mode;
    bool align_corners, antialias; /* only for AG_LINEAR and AG_CUBIC */
} ag_interpolate_options;

/* Resizes one to three spatial dimensions. `size` has a new size for each, or one for all of them.
 * NULL options ask for AG_NEAREST. */
AG_API ag_tensor *ag_interpolate(ag_tensor *input, ag_dims size,
                                 const ag_interpolate_options *options);

typedef enum ag_grid_padding {
    AG_GRID_ZEROS = 0,
    AG_GRID_BORDER = 1,
    AG_GRID_REFLECTION = 2,
} ag_grid_padding;

/* Samples an input of two or three spatial dimensions at the points of `grid`, which is [batch,
 * height, width, 2] or [batch, depth, height, width, 3]. A point's coordinates run from -1 to 1,
 * and start with that of the width. `mode` is not AG_NEAREST_EXACT. */
AG_API ag_tensor *ag_grid_sample(ag_tensor *input, ag_tensor *grid, ag_interpolation mode,
                                 ag_grid_padding padding, bool align_corners);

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
/* Like ag_dropout, but zeroes whole channels of [batch, channels, height, width]. */
AG_API ag_tensor *ag_dropout2d(ag_tensor *input, double probability, bool training);

/* ---- Losses */

typedef enum ag_reduction { AG_MEAN = 0, AG_SUM = 1, AG_NO_REDUCTION = 2 } ag_reduction;

/* `input` is [classes] or [batch, classes, ...], and `target` holds class numbers in that shape
 * less the classes. A number out of range spoils the result with AG_BAD_INDEX; see ag_wait. */
AG_API ag_tensor *ag_nll_loss(ag_tensor *input, ag_tensor *target, ag_reduction reduction);
/* Like ag_nll_loss, but of scores before their softmax. Samples of AG_IGNORED_CLASS do not count.
 */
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
