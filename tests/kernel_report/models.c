/* Queues the layers of real models on a Vulkan device, so that its driver compiles their kernels.
 * report.py runs this on GPUs that are not there, and reads what their drivers print. Each kernel
 * is announced on standard error as "kernel: LAYER | FORM", and compiled before the next. */
#include "anygpu/anygpu.h"
#include "backends/gpu/gpu.h"
#include "base/arithmetic.h"
#include "stream/stream.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ag_device *device;
static ag_dtype dtype;
static const char *layer = "setup";

/* ---- Announcing the kernels */

static const struct gpu_functions *driver;

static int setting_of(const char *source, const char *name) {
    const char *line = strstr(source, name);
    return line ? (int)strtol(line + strlen(name), NULL, 10) : 0;
}

static ag_status compile_aloud(struct gpu *gpu, const char *source, capability_set used,
                               struct text *log, void **program) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *primitive = "";
#define PRIMITIVE(name, ...)                                                                       \
    primitive = setting_of(source, "#define IS_" #name " ") ? #name : primitive;
#include "ir/primitives.def"
    pthread_mutex_lock(&lock);
    fprintf(stderr, "\nkernel: %s %s | %s %dx%dx%d%s%s\n", layer, dtypes[dtype].name, primitive,
            setting_of(source, "#define TILE_ROWS "), setting_of(source, "#define TILE_COLUMNS "),
            setting_of(source, "#define TILE_DEPTH "),
            setting_of(source, "#define WINOGRAD ") ? " winograd" : "",
            used & MATRIX_UNITS        ? " units"
            : used & CAN(FLOAT16_DOTS) ? " dots"
                                       : "");
    ag_status status = driver->compile(gpu, source, used, log, program);
    fflush(stdout);
    pthread_mutex_unlock(&lock);
    return status;
}

/* The linker puts this in place of the self-test, which a GPU that computes nothing cannot pass. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ag_status __wrap_self_test(struct stream *stream, capability_set *failed);
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ag_status __wrap_self_test(struct stream *stream, capability_set *failed) {
    static struct gpu_functions announcing;
    struct gpu *gpu = (struct gpu *)stream_backend(stream);
    driver = gpu->functions;
    announcing = *driver;
    announcing.compile = compile_aloud;
    gpu->functions = &announcing;
    *failed = 0;
    return AG_OK;
}

/* ---- The models */

static ag_tensor *settled(ag_tensor *tensor) {
    ag_wait(device);
    return tensor;
}

#define INPUT(...) settled(ag_ones(device, dtype, AG_DIMS(__VA_ARGS__)))
#define WEIGHT(...) ag_require_grad(INPUT(__VA_ARGS__))

static void train(ag_tensor *result) {
    ag_backward(ag_sum(ag_mul(result, ag_ones(device, dtype, ag_shape(result))), AG_ALL, false));
}

static void product(void) { ag_matmul(INPUT(4096, 4096), INPUT(4096, 4096)); }

static void convolution(void) {
    train(ag_conv2d(WEIGHT(32, 128, 28, 28), WEIGHT(128, 128, 3, 3), NULL,
                    &(ag_conv2d_options){.padding = {1, 1}}));
}

static ag_tensor *in_heads(ag_tensor *rows, int64_t width) {
    ag_dims shape = ag_shape(rows);
    return ag_transpose(ag_reshape(rows, AG_DIMS(shape.values[0], shape.values[1], -1, width)), 1,
                        2);
}

static void gpt2_block(void) {
    ag_tensor *x = WEIGHT(4, 1024, 768), *gain = WEIGHT(768), *bias = WEIGHT(768), *heads[3];
    ag_tensor *square = WEIGHT(768, 768), *up = WEIGHT(3072, 768), *down = WEIGHT(768, 3072);
    ag_tensor *wide_bias = WEIGHT(3072), *normed = ag_layer_norm(x, gain, bias, 1e-5);
    for (int i = 0; i < 3; i++)
        heads[i] = in_heads(ag_linear(normed, square, bias), 64);
    ag_tensor *mixed = ag_attention(heads[0], heads[1], heads[2], &(ag_attention_options){true});
    x = ag_add(x, ag_linear(ag_reshape(ag_transpose(mixed, 1, 2), ag_shape(x)), square, bias));
    ag_tensor *hidden = ag_gelu(ag_linear(ag_layer_norm(x, gain, bias, 1e-5), up, wide_bias), true);
    train(ag_add(x, ag_dropout(ag_linear(hidden, down, bias), 0.1, true)));
}

static void gpt2_ends(void) {
    ag_tensor *table = WEIGHT(50257, 768),
              *tokens = settled(ag_zeros(device, AG_INT64, AG_DIMS(512)));
    ag_tensor *scores = ag_linear(ag_embedding(table, tokens), table, NULL);
    ag_argmax(scores, AG_DIMS(1), false);
    ag_backward(ag_cross_entropy(scores, tokens, AG_MEAN));
}

static void llama_attention(void) {
    train(ag_attention(WEIGHT(2, 16, 1024, 128), WEIGHT(2, 4, 1024, 128), WEIGHT(2, 4, 1024, 128),
                       &(ag_attention_options){true}));
}

static void llama_token(void) {
    ag_tensor *x = INPUT(1, 1, 4096), *gain = INPUT(4096), *square = INPUT(4096, 4096);
    ag_tensor *cache = INPUT(1, 8, 2048, 128), *up = INPUT(14336, 4096), *down = INPUT(4096, 14336);
    ag_tensor *query = in_heads(ag_linear(ag_rms_norm(x, gain, 1e-5), square, NULL), 128);
    x = ag_reshape(ag_attention(query, cache, cache, NULL), ag_shape(x));
    ag_linear(ag_mul(ag_silu(ag_linear(x, up, NULL)), ag_linear(x, up, NULL)), down, NULL);
}

static void quantized(void) {
    ag_tensor *scales = INPUT(1 << 18);
    const ag_packed weights[] = {
        {"nf4", 4096, 4096, settled(ag_zeros(device, AG_UINT8, AG_DIMS(1 << 23))), scales, 64},
        {"q4_k", 4096, 4096, settled(ag_zeros(device, AG_UINT8, AG_DIMS(144 << 16)))}};
    for (int i = 0; i < LENGTH(weights); i++) {
        ag_packed_linear(INPUT(1, 4096), &weights[i], NULL);
        train(ag_packed_linear(WEIGHT(2048, 4096), &weights[i], NULL));
    }
}

static void routines(void) {
    ag_tensor *lines = INPUT(8, 50257), *square = INPUT(300, 300);
    ag_sort(ag_cumsum(lines, 1), 1, true);
    ag_topk(lines, 50, 1, true);
    if (dtype == AG_FLOAT32)
        ag_rfft(ag_solve(ag_cholesky(square), square));
}

static void resnet(void) {
    ag_tensor *images = INPUT(16, 3, 224, 224), *gain = WEIGHT(64), *stem = WEIGHT(64, 3, 7, 7);
    ag_tensor *strided = WEIGHT(128, 64, 3, 3), *widening = WEIGHT(512, 128, 1, 1);
    ag_tensor *x = ag_conv2d(images, stem, NULL, &(ag_conv2d_options){{2, 2}, {3, 3}});
    x = ag_relu(ag_batch_norm(x, gain, gain, NULL, true, 1e-5));
    x = ag_max_pool2d(x, AG_DIMS(3), &(ag_pool2d_options){{2, 2}, {1, 1}});
    x = ag_relu(ag_conv2d(x, strided, NULL, &(ag_conv2d_options){{2, 2}, {1, 1}}));
    train(ag_conv2d(x, widening, NULL, NULL));
}

static void depthwise(void) {
    ag_tensor *images = WEIGHT(16, 96, 56, 56), *large = WEIGHT(96, 1, 7, 7),
              *small = WEIGHT(96, 1, 3, 3);
    images = ag_conv2d(images, large, NULL, &(ag_conv2d_options){.padding = {3, 3}, .groups = 96});
    train(ag_conv2d(images, small, NULL, &(ag_conv2d_options){.padding = {1, 1}, .groups = 96}));
}

static void unet(void) {
    ag_tensor *images = INPUT(2, 320, 64, 64), *gain = INPUT(320), *weight = INPUT(320, 320, 3, 3);
    ag_tensor *heads = INPUT(2, 8, 4096, 40);
    ag_conv2d(ag_silu(ag_group_norm(images, 32, gain, gain, 1e-5)), weight, gain,
              &(ag_conv2d_options){.padding = {1, 1}});
    ag_attention(heads, heads, heads, NULL);
}

static void adamw(void) {
    ag_model *model = ag_model_create(device);
    ag_tensor *weight = ag_model_add_parameter(model, "weight", INPUT(3072, 768));
    ag_optimizer *optimizer = ag_adamw(model, 1e-3, 0.1, NULL);
    train(weight);
    ag_step(optimizer);
    ag_wait(device);
    ag_optimizer_free(optimizer);
    ag_model_free(model);
}

#define LAYER(name)                                                                                \
    { #name, name }
static const struct {
    const char *name;
    void (*queue)(void);
} layers[] = {LAYER(product),   LAYER(convolution),     LAYER(gpt2_block),
              LAYER(gpt2_ends), LAYER(llama_attention), LAYER(llama_token),
              LAYER(resnet),    LAYER(depthwise),       LAYER(unet),
              LAYER(adamw),     LAYER(quantized),       LAYER(routines)};

/* Any arguments name the layers that are wanted. */
int main(int count, char **arguments) {
    device = ag_device_open("vulkan");
    for (int turn = 0; device && turn < 2 * LENGTH(layers); turn++) {
        dtype = turn < LENGTH(layers) ? AG_FLOAT32 : AG_FLOAT16;
        layer = layers[turn % LENGTH(layers)].name;
        bool is_wanted = count == 1;
        for (int i = 1; i < count; i++)
            is_wanted |= strcmp(arguments[i], layer) == 0;
        ag_scope_begin();
        if (is_wanted)
            layers[turn % LENGTH(layers)].queue();
        ag_wait(device);
        if (ag_scope_end() != AG_OK)
            device = NULL;
    }
    if (!device)
        fprintf(stderr, "\nfailed: %s: %s\n", layer, ag_error_message());
    return !device;
}
