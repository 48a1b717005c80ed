/* Sequences of calls to the public functions, with any arguments. Each must succeed or give a
 * message, and nothing may be left allocated. A low memory limit keeps tensors small, and spills
 * them. */
#include "anygpu/anygpu.h"
#include "base/arithmetic.h"
#include "input.h"

#include <math.h>

enum { TENSORS = 8, MOST_DIMS = 18, MOST_CALLS = 64 };
/* A view may repeat an element more times than can be visited. */
enum { MOST_ELEMENTS = 2048 };

static struct {
    const uint8_t *next, *end;
    ag_device *device;
    ag_tensor *tensors[TENSORS];
    ag_model *model;
    ag_layer *layer;
    ag_optimizer *optimizer;
    FILE *nowhere;
} state;

/* ---- Arguments */

static int byte(void) { return state.next < state.end ? *state.next++ : 0; }
static bool flag(void) { return byte() % 2; }
#define ONE_OF(array) ((array)[byte() % LENGTH(array)])

static int64_t integer(void) {
    static const int64_t edges[] = {16,        17,        255,       1000,          65536,
                                    INT32_MAX, INT32_MIN, 1LL << 31, 1LL << 32,     1LL << 40,
                                    1LL << 62, INT64_MAX, INT64_MIN, INT64_MAX - 1, 3037000500};
    int choice = byte();
    return choice < 192 ? (choice + 1) % 6 : choice < 224 ? -1 - choice % 4 : ONE_OF(edges);
}

static int small_integer(void) { return (int)integer(); }
static ag_dtype dtype(void) { return (ag_dtype)((byte() + AG_FLOAT32) % 12); }

static double real(void) {
    static const double reals[] = {0.5, 0, 1, -1, 2.5, 1e-40, 3e9, -1e19, 1e300, INFINITY, NAN};
    return ONE_OF(reals);
}

static ag_dims dims(void) {
    static int64_t values[MOST_DIMS];
    int choice = byte(), count = choice < 224 ? choice % 6 : choice % (MOST_DIMS + 2) - 1;
    for (int i = 0; i < count; i++)
        values[i] = integer();
    return (ag_dims){count, choice == UINT8_MAX ? NULL : values};
}

static ag_tensor *any_tensor(void) { return ONE_OF(state.tensors); }

static ag_tensor *tensor(void) {
    ag_tensor *chosen = any_tensor();
    return chosen && ag_element_count(chosen) > MOST_ELEMENTS ? NULL : chosen;
}

static const ag_conv2d_options *conv_options(void) {
    static ag_conv2d_options options;
    for (int i = 0; i < 2; i++) {
        options.stride[i] = small_integer();
        options.padding[i] = small_integer();
        options.dilation[i] = small_integer();
    }
    options.groups = small_integer();
    return flag() ? &options : NULL;
}

static const ag_pool2d_options *pool_options(void) {
    static ag_pool2d_options options;
    for (int i = 0; i < 2; i++) {
        options.stride[i] = small_integer();
        options.padding[i] = small_integer();
        options.dilation[i] = small_integer();
    }
    options.ceil_mode = flag();
    options.exclude_padding = flag();
    return flag() ? &options : NULL;
}

static const ag_conv_options *general_conv_options(void) {
    static ag_conv_options options;
    for (int i = 0; i < 3; i++) {
        options.stride[i] = small_integer();
        options.padding[i] = small_integer();
        options.dilation[i] = small_integer();
        options.output_padding[i] = flag() ? small_integer() : 0;
    }
    options.groups = small_integer();
    return flag() ? &options : NULL;
}

static const ag_pool_options *general_pool_options(void) {
    static ag_pool_options options;
    for (int i = 0; i < 3; i++) {
        options.stride[i] = small_integer();
        options.padding[i] = small_integer();
        options.dilation[i] = small_integer();
    }
    options.ceil_mode = flag();
    options.exclude_padding = flag();
    return flag() ? &options : NULL;
}

/* ---- Calls, by family */

static ag_tensor *make(void) {
    static const int64_t data[1 << 14] = {1, 0, 2, -1, 3};
    switch (byte() % 9) {
    case 0:
        return ag_randn(state.device, dims());
    case 1:
        return ag_zeros(state.device, dtype(), dims());
    case 2:
        return ag_full(state.device, dtype(), dims(), real());
    case 3:
        return ag_arange(state.device, dtype(), integer());
    case 4:
        return ag_rand(state.device, dims());
    case 5:
        return ag_randint(state.device, dims(), integer(), integer());
    case 6:
        return ag_number(real());
    case 7:
        return ag_integer(integer());
    default:
        return ag_from_data(state.device, dtype(), dims(), data); /* more than the limit */
    }
}

static ag_tensor *view(void) {
    ag_tensor *x = any_tensor();
    switch (byte() % 10) {
    case 0:
        return ag_view(x, dims());
    case 1:
        return ag_reshape(x, dims());
    case 2:
        return ag_permute(x, dims());
    case 3:
        return ag_transpose(x, small_integer(), small_integer());
    case 4:
        return ag_slice(x, small_integer(), integer(), integer(), integer());
    case 5:
        return ag_select(x, small_integer(), integer());
    case 6:
        return ag_expand(x, dims());
    case 7:
        return ag_unsqueeze(x, small_integer());
    case 8:
        return ag_squeeze(x, small_integer());
    default:
        return ag_detach(x);
    }
}

/* Every EXPORT row of the table of functions, and the pointwise functions that are not rows. */
static ag_tensor *(*const unary[])(ag_tensor *) = {
#define EXPORT_1(name) name,
#define EXPORT_2(name)
#define EXPORT_3(name)
#define EXPORT(name, arity, autocast) EXPORT_##arity(ag_##name)
#include "ir/functions.def"
    ag_clone, ag_contiguous};
#undef EXPORT_1
#undef EXPORT_2
static ag_tensor *(*const binary[])(ag_tensor *, ag_tensor *) = {
#define EXPORT_1(name)
#define EXPORT_2(name) name,
#define EXPORT(name, arity, autocast) EXPORT_##arity(ag_##name)
#include "ir/functions.def"
    ag_floor_divide,        ag_fmod, ag_remainder, ag_bitwise_left_shift,
    ag_bitwise_right_shift, ag_prelu};
static ag_tensor *(*const ternary[])(ag_tensor *, ag_tensor *, ag_tensor *) = {ag_where, ag_clamp,
                                                                               ag_lerp};

static ag_tensor *pointwise(void) {
    static ag_status (*const in_place[])(ag_tensor *, ag_tensor *) = {ag_copy_, ag_add_, ag_sub_,
                                                                      ag_mul_, ag_div_};
    ag_tensor *x = tensor();
    switch (byte() % 8) {
    case 0:
        return ONE_OF(unary)(x);
    case 1:
        return ONE_OF(binary)(x, tensor());
    case 2:
        return ONE_OF(ternary)(x, tensor(), tensor());
    case 3:
        return ag_cast(x, dtype());
    case 4:
        return (flag() ? ag_dropout : ag_dropout2d)(x, real(), flag());
    case 5:
        ONE_OF(in_place)(x, tensor());
        return x;
    case 6:
        ag_fill_(x, real());
        return x;
    default:
        ag_relu_(x);
        return x;
    }
}

static ag_tensor *sum(void) {
    static ag_tensor *(*const reductions[])(ag_tensor *, ag_dims, bool) = {
        ag_sum, ag_prod, ag_mean, ag_var, ag_amax, ag_amin, ag_any, ag_all, ag_argmax, ag_argmin};
    static ag_tensor *(*const losses[])(ag_tensor *, ag_tensor *, ag_reduction) = {
        ag_nll_loss, ag_cross_entropy, ag_mse_loss, ag_l1_loss,
        ag_binary_cross_entropy_with_logits};
    ag_tensor *x = tensor();
    switch (byte() % 7) {
    case 0:
        return ONE_OF(reductions)(x, dims(), flag());
    case 1:
        return (flag() ? ag_softmax : ag_log_softmax)(x, small_integer());
    case 2:
        return ONE_OF(losses)(x, tensor(), (ag_reduction)(byte() % 4));
    case 3:
        return ag_matmul(x, tensor());
    case 4:
        return ag_linear(x, tensor(), tensor());
    case 5:
        return ag_conv2d(x, tensor(), tensor(), conv_options());
    default:
        return (flag() ? ag_max_pool2d : ag_avg_pool2d)(x, dims(), pool_options());
    }
}

static ag_tensor *pick(void) {
    ag_tensor *x = tensor();
    switch (byte() % 7) {
    case 0:
        return ag_embedding(x, tensor());
    case 1:
        return (flag() ? ag_gather : ag_index_select)(x, small_integer(), tensor());
    case 2:
        ag_index_copy_(x, small_integer(), tensor(), tensor());
        return x;
    case 3:
        return ag_cat((ag_tensors){byte() % 5 - 1, (ag_tensor *[]){x, tensor(), tensor()}},
                      small_integer());
    case 4:
        return ag_argsort(x, small_integer(), flag());
    case 5:
        return ag_multinomial(x, integer(), flag());
    default:
        return ag_cumsum(x, small_integer());
    }
}

static ag_tensor *either(ag_values_and_indices both) { return flag() ? both.indices : both.values; }

static ag_tensor *routine(void) {
    ag_tensor *x = tensor();
    switch (byte() % 9) {
    case 5:
        return flag() ? ag_solve(x, tensor()) : ag_solve_triangular(x, tensor(), flag());
    case 6:
        return (flag() ? ag_cholesky : ag_rfft)(x);
    case 7:
        return flag() ? ag_irfft(x, integer()) : (flag() ? ag_fft : ag_ifft)(x);
    case 0:
        return either(ag_sort(x, small_integer(), flag()));
    case 1:
        return either((flag() ? ag_topk : ag_kthvalue)(x, integer(), small_integer(), flag()));
    case 2:
        return either(ag_median(x, small_integer(), flag()));
    case 3:
        return either((flag() ? ag_cummax : ag_cummin)(x, small_integer()));
    case 4:
        return ag_cumprod(x, small_integer());
    default:
        return ag_logcumsumexp(x, small_integer());
    }
}

static ag_tensor *reorder(void) {
    static ag_tensor *(*const scatters[])(ag_tensor *, int, ag_tensor *, ag_tensor *) = {
        ag_scatter, ag_scatter_add, ag_index_copy, ag_index_add};
    ag_tensor *x = tensor();
    switch (byte() % 7) {
    case 0:
        return ONE_OF(scatters)(x, small_integer(), tensor(), tensor());
    case 1:
        return ag_stack((ag_tensors){byte() % 5 - 1, (ag_tensor *[]){x, tensor(), tensor()}},
                        small_integer());
    case 2:
        return ag_flip(x, dims());
    case 3:
        return ag_roll(x, integer(), small_integer());
    case 4:
        return (flag() ? ag_tril : ag_triu)(x, integer());
    case 5:
        return ag_glu(x, small_integer());
    default:
        return ag_pad(x, dims(), (ag_padding)(byte() % 5), real());
    }
}

static ag_tensor *spatial(void) {
    static ag_tensor *(*const convolutions[])(ag_tensor *, ag_tensor *, ag_tensor *,
                                              const ag_conv_options *) = {
        ag_conv1d, ag_conv3d, ag_conv_transpose1d, ag_conv_transpose2d, ag_conv_transpose3d};
    static ag_tensor *(*const sliding[])(ag_tensor *, ag_dims, const ag_pool_options *) = {
        ag_max_pool1d, ag_max_pool3d, ag_avg_pool1d, ag_avg_pool3d};
    static ag_tensor *(*const adaptive[])(ag_tensor *, ag_dims) = {
        ag_adaptive_max_pool1d, ag_adaptive_max_pool2d, ag_adaptive_max_pool3d,
        ag_adaptive_avg_pool1d, ag_adaptive_avg_pool2d, ag_adaptive_avg_pool3d};
    ag_tensor *x = tensor();
    ag_interpolation mode = (ag_interpolation)(byte() % 5);
    switch (byte() % 5) {
    case 0:
        return ONE_OF(convolutions)(x, tensor(), tensor(), general_conv_options());
    case 1:
        return ONE_OF(sliding)(x, dims(), general_pool_options());
    case 2:
        return ONE_OF(adaptive)(x, dims());
    case 3:
        return ag_interpolate(x, dims(),
                              flag() ? &(ag_interpolate_options){mode, flag(), flag()} : NULL);
    default:
        return ag_grid_sample(x, tensor(), mode, (ag_grid_padding)(byte() % 4), flag());
    }
}

static ag_tensor *transform(void) {
    static ag_tensor *(*const activations[])(ag_tensor *, double) = {
        ag_leaky_relu, ag_elu, ag_softplus, ag_hardshrink, ag_softshrink, ag_logit};
    ag_tensor *x = tensor();
    switch (byte() % 8) {
    case 0:
        return ag_attention(x, tensor(), tensor(),
                            &(ag_attention_options){flag(), tensor(), real(), real()});
    case 1:
        return ag_layer_norm(x, tensor(), tensor(), real());
    case 2:
        return ag_rms_norm(x, tensor(), real());
    case 3:
        return ag_group_norm(x, integer(), tensor(), tensor(), real());
    case 4:
        return ag_batch_norm(x, tensor(), tensor(),
                             flag() ? &(ag_running_moments){tensor(), tensor(), real()} : NULL,
                             flag(), real());
    case 5:
        return ag_huber_loss(x, tensor(), real(), (ag_reduction)(byte() % 4));
    case 6:
        return ag_gelu(x, flag());
    default:
        return ONE_OF(activations)(x, real());
    }
}

static ag_tensor *pass_on(const ag_backward_call *call) { return call->gradient; }

static ag_tensor *differentiate(void) {
    ag_tensor *x = tensor();
    switch (byte() % 6) {
    case 0:
        return ag_require_grad(x);
    case 1:
        ag_backward(ag_sum(x, AG_ALL, false));
        return x;
    case 2:
        ag_backward(x);
        return x;
    case 3:
        ag_clear_grad(x);
        return x;
    case 4:
        return ag_custom_gradient(x, AG_TENSORS(tensor(), tensor()), flag() ? pass_on : NULL, NULL);
    default:
        return ag_grad(x);
    }
}

static ag_tensor *learn(void) {
    switch (byte() % 11) {
    case 0:
        state.layer = ag_linear_layer(state.model, "dense", integer(), integer());
        break;
    case 1:
        state.layer =
            ag_conv2d_layer(state.model, "conv", integer(), integer(), dims(), conv_options());
        break;
    case 2:
        return ag_forward(state.layer, tensor());
    case 3:
        return (flag() ? ag_model_add_parameter
                       : ag_model_add_buffer)(state.model, flag() ? "a" : "b", tensor());
    case 4:
        return ag_model_parameter(state.model, small_integer());
    case 5:
        ag_optimizer_free(state.optimizer);
        state.optimizer = flag() ? ag_sgd(state.model, real(), real())
                                 : ag_adamw(state.model, real(), real(),
                                            &(ag_adamw_options){{real(), real()}, real()});
        break;
    case 6:
        (flag() ? ag_step : ag_zero_grad)(state.optimizer);
        break;
    case 7:
        state.layer = flag() ? ag_embedding_layer(state.model, "table", integer(), integer())
                             : ag_layer_norm_layer(state.model, "norm", integer(), real());
        break;
    case 8:
        return ag_clip_gradients(state.optimizer, real());
    case 9:
        return ag_scale_loss(state.optimizer, tensor());
    default:
        ag_set_learning_rate(state.optimizer, real());
    }
    return NULL;
}

static ag_tensor *inspect(void) {
    static int64_t values[MOST_ELEMENTS];
    ag_tensor *x = tensor();
    switch (byte() % 6) {
    case 0:
        ag_item(x);
        break;
    case 1:
        ag_read(x, values, (size_t)ag_element_count(x) << byte() % 4);
        break;
    case 2:
        ag_print(any_tensor(), state.nowhere);
        break;
    case 3:
        (flag() ? ag_size : ag_stride)(x, small_integer());
        break;
    case 4:
        ag_device_statistic(state.device, (ag_statistic)small_integer());
        break;
    default:
        (flag() ? ag_wait : ag_empty_cache)(state.device);
    }
    return NULL;
}

static void call_one(void) {
    static ag_tensor *(*const families[])(void) = {
        make,    make,    view,      pointwise,     sum,   pick,   routine,
        reorder, spatial, transform, differentiate, learn, inspect};
    int choice = byte();
    ag_scope_begin();
    if (choice >= 240)
        ag_no_grad();
    else if (choice >= 210)
        ag_autocast(dtype());
    ag_tensor *result = ag_keep(families[choice % LENGTH(families)]());
    REQUIRE(ag_scope_end() == AG_OK || *ag_error_message());
    if (result) {
        ag_tensor **place = &ONE_OF(state.tensors);
        ag_release(*place);
        *place = result;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!state.device) {
        setenv("ANYGPU_MEMORY_LIMIT", "64K", true);
        setenv("ANYGPU_THREADS", "1", true);
        state.device = ag_device_open("cpu");
        state.nowhere = fopen("/dev/null", "w");
    }
    state.next = data;
    state.end = data + size;
    state.model = ag_model_create(state.device);
    ag_seed(0);
    for (int calls = 0; state.next < state.end && calls < MOST_CALLS; calls++)
        call_one();

    for (int i = 0; i < TENSORS; i++) {
        ag_release(state.tensors[i]);
        state.tensors[i] = NULL;
    }
    ag_optimizer_free(state.optimizer);
    ag_model_free(state.model);
    state.optimizer = NULL;
    state.layer = NULL;
    ag_status status = ag_wait(state.device);
    REQUIRE(status == AG_OK || status == AG_BAD_INDEX || status == AG_BAD_VALUE);
    REQUIRE(ag_device_statistic(state.device, AG_ALLOCATED_BYTES) == 0);
    return 0;
}
