#include "model.h"

#include "support/die.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static int64_t round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

/* ---- Parameters */

struct builder {
    struct gpt2 *gpt2;
    double deviation;
    char prefix[32];
};

static ag_tensor *add(const struct builder *builder, const char *name, const char *suffix,
                      ag_tensor *initial) {
    char *whole = formatted("%s%s.%s", builder->prefix, name, suffix);
    ag_tensor *parameter =
        ag_model_add_parameter(builder->gpt2->model, whole, ag_cast(initial, builder->gpt2->dtype));
    free(whole);
    return parameter;
}

static ag_tensor *filled(const struct builder *builder, ag_dims shape, double value) {
    return ag_full(builder->gpt2->device, builder->gpt2->dtype, shape, value);
}

static ag_tensor *add_matrix(const struct builder *builder, const char *name, ag_dims shape) {
    ag_tensor *initial = builder->deviation == 0 ? filled(builder, shape, 0)
                                                 : ag_mul(ag_randn(builder->gpt2->device, shape),
                                                          ag_number(builder->deviation));
    return add(builder, name, "weight", initial);
}

static struct affine add_linear(const struct builder *builder, const char *name, int64_t inputs,
                                int64_t outputs) {
    ag_tensor *weight = add_matrix(builder, name, AG_DIMS(inputs, outputs));
    return (struct affine){weight,
                           add(builder, name, "bias", filled(builder, AG_DIMS(outputs), 0))};
}

static struct affine add_norm(const struct builder *builder, const char *name, int64_t width) {
    ag_tensor *weight = add(builder, name, "weight", filled(builder, AG_DIMS(width), 1));
    return (struct affine){weight, add(builder, name, "bias", filled(builder, AG_DIMS(width), 0))};
}

struct gpt2 *gpt2_create(const struct gpt2_config *config, ag_device *device, ag_dtype dtype,
                         double deviation) {
    struct gpt2 *gpt2 = resize(NULL, sizeof *gpt2 + (size_t)config->layers * sizeof(struct block));
    *gpt2 = (struct gpt2){*config, device, dtype, ag_model_create(device)};
    struct builder builder = {gpt2, deviation};
    int64_t width = config->width;
    gpt2->words = add_matrix(&builder, "wte", AG_DIMS(config->vocabulary, width));
    gpt2->places = add_matrix(&builder, "wpe", AG_DIMS(config->context, width));
    gpt2->last_norm = add_norm(&builder, "ln_f", width);
    for (int64_t layer = 0; layer < config->layers; layer++) {
        struct block *block = &gpt2->blocks[layer];
        snprintf(builder.prefix, sizeof builder.prefix, "h.%" PRId64 ".", layer);
        block->attention_norm = add_norm(&builder, "ln_1", width);
        block->attention_in = add_linear(&builder, "attn.c_attn", width, 3 * width);
        block->attention_out = add_linear(&builder, "attn.c_proj", width, width);
        block->hidden_norm = add_norm(&builder, "ln_2", width);
        block->hidden_in = add_linear(&builder, "mlp.c_fc", width, config->hidden_width);
        block->hidden_out = add_linear(&builder, "mlp.c_proj", config->hidden_width, width);
    }
    return gpt2;
}

void gpt2_free(struct gpt2 *gpt2) {
    ag_model_free(gpt2->model);
    free(gpt2);
}

/* ---- The network */

struct pass {
    const struct gpt2_config *config;
    ag_tensor *positions;
    struct dropout dropout;
    const struct cache *cache; /* NULL in training */
    ag_tensor *mask;           /* over the part of the cache that is read */
};

static ag_tensor *linear(struct affine layer, ag_tensor *x) {
    return layer.weight ? ag_linear(x, ag_transpose(layer.weight, 0, 1), layer.bias)
                        : ag_packed_linear(x, &layer.packed, layer.bias);
}

static ag_tensor *norm(const struct pass *pass, struct affine layer, ag_tensor *x) {
    return ag_layer_norm(x, layer.weight, layer.bias, pass->config->epsilon);
}

/* From [batch, length, parts, heads, head width] to [batch, heads, length, head width]. */
static ag_tensor *heads_of(ag_tensor *parts, int64_t part) {
    return ag_transpose(ag_select(parts, 2, part), 1, 2);
}

static ag_tensor *attend(const struct pass *pass, int64_t layer, ag_tensor *x) {
    int64_t batch = ag_size(x, 0), length = ag_size(x, 1);
    ag_tensor *parts = ag_view(x, AG_DIMS(batch, length, 3, pass->config->heads, -1));
    ag_tensor *known = parts;
    if (pass->cache) {
        known = ag_slice(pass->cache->layers[layer], 1, 0, ag_size(pass->mask, 1), 1);
        ag_index_copy_(known, 1, pass->positions, ag_slice(parts, 2, 1, 3, 1));
    }
    ag_attention_options options = {
        .causal = !pass->cache, .mask = pass->mask, .dropout = pass->dropout.attention};
    x = ag_attention(heads_of(parts, 0), heads_of(known, -2), heads_of(known, -1), &options);
    return ag_reshape(ag_transpose(x, 1, 2), AG_DIMS(batch, length, -1));
}

/* From tokens, [batch, length], to what the model makes of each, [batch, length, width]. */
static ag_tensor *forward(const struct gpt2 *gpt2, const struct pass *pass, ag_tensor *tokens) {
    ag_tensor *x = ag_embedding(gpt2->words, tokens);
    x = ag_add(x, ag_embedding(gpt2->places, pass->positions));
    x = ag_dropout(x, pass->dropout.embeddings, true);
    for (int64_t layer = 0; layer < gpt2->config.layers; layer++) {
        const struct block *block = &gpt2->blocks[layer];
        ag_tensor *y = linear(block->attention_in, norm(pass, block->attention_norm, x));
        y = linear(block->attention_out, attend(pass, layer, y));
        x = ag_add(x, ag_dropout(y, pass->dropout.residuals, true));

        y = linear(block->hidden_in, norm(pass, block->hidden_norm, x));
        y = linear(block->hidden_out, ag_gelu(y, true));
        x = ag_add(x, ag_dropout(y, pass->dropout.residuals, true));
    }
    return norm(pass, gpt2->last_norm, x);
}

/* ---- Training */

/* A GPU is much faster on rows that are aligned, so this adds words that can never be chosen. */
static ag_tensor *padded_scores(const struct gpt2 *gpt2, ag_tensor *x) {
    int64_t real = gpt2->config.vocabulary, padded = round_up(real, 64);
    ag_tensor *spare =
        ag_zeros(gpt2->device, gpt2->dtype, AG_DIMS(padded - real, gpt2->config.width));
    ag_tensor *is_real = ag_lt(ag_arange(gpt2->device, AG_INT32, padded), ag_integer(real));
    return ag_linear(x, ag_cat(AG_TENSORS(gpt2->words, spare), 0),
                     ag_where(is_real, ag_number(0), ag_number(-INFINITY)));
}

ag_tensor *gpt2_loss(const struct gpt2 *gpt2, ag_tensor *windows) {
    int64_t length = ag_size(windows, 1) - 1;
    struct pass pass = {&gpt2->config, ag_arange(gpt2->device, AG_INT64, length),
                        gpt2->config.dropout};
    ag_tensor *x = forward(gpt2, &pass, ag_slice(windows, 1, 0, length, 1));
    ag_tensor *scores = padded_scores(gpt2, ag_view(x, AG_DIMS(-1, gpt2->config.width)));
    ag_tensor *answers = ag_reshape(ag_slice(windows, 1, 1, length + 1, 1), AG_DIMS(-1));
    return ag_cross_entropy(scores, answers, AG_MEAN);
}

/* ---- Generating */

/* The cache is read in whole blocks, under a mask. So one token's operators have the shapes of the
 * last one's, and one recording serves for both. */
enum { CACHE_BLOCK = 64 };

int64_t cache_reach(int64_t length) { return round_up(length, CACHE_BLOCK); }

struct cache *cache_create(const struct gpt2 *gpt2, int64_t capacity) {
    const struct gpt2_config *config = &gpt2->config;
    struct cache *cache =
        resize(NULL, sizeof *cache + (size_t)config->layers * sizeof(ag_tensor *));
    cache->length = ag_keep(ag_zeros(gpt2->device, AG_INT64, AG_SCALAR));
    ag_dims shape =
        AG_DIMS(1, cache_reach(capacity), 2, config->heads, config->width / config->heads);
    for (int64_t layer = 0; layer < config->layers; layer++)
        cache->layers[layer] = ag_keep(ag_zeros(gpt2->device, gpt2->dtype, shape));
    return cache;
}

void cache_free(const struct gpt2 *gpt2, struct cache *cache) {
    for (int64_t layer = 0; layer < gpt2->config.layers; layer++)
        ag_release(cache->layers[layer]);
    ag_release(cache->length);
    free(cache);
}

ag_tensor *gpt2_next_scores(const struct gpt2 *gpt2, struct cache *cache, ag_tensor *tokens,
                            int64_t reach) {
    int64_t count = ag_size(tokens, 0);
    struct pass pass = {&gpt2->config, .cache = cache};
    pass.positions = ag_add(ag_arange(gpt2->device, AG_INT64, count), cache->length);
    ag_add_(cache->length, ag_integer(count));
    ag_tensor *read = ag_arange(gpt2->device, AG_INT64, reach);
    pass.mask =
        ag_where(ag_le(read, ag_unsqueeze(pass.positions, 1)), ag_number(0), ag_number(-INFINITY));
    ag_tensor *x = forward(gpt2, &pass, ag_unsqueeze(tokens, 0));
    return ag_linear(ag_select(ag_select(x, 0, 0), 0, -1), gpt2->words, NULL);
}
