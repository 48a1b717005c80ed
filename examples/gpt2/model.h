/* GPT-2. Its parameters have the names and shapes that they have in Hugging Face's files. */
#ifndef EXAMPLES_GPT2_MODEL_H
#define EXAMPLES_GPT2_MODEL_H

#include <anygpu/anygpu.h>

struct dropout {
    double embeddings, attention, residuals;
};

struct gpt2_config {
    int64_t vocabulary, context, width, hidden_width, layers, heads;
    int64_t start_of_text, end_of_text; /* the last is -1 if there is none */
    double epsilon;
    struct dropout dropout;
};

struct affine {
    ag_tensor *weight, *bias;
    ag_packed packed; /* in place of the weight, once that is quantized */
};

struct block {
    struct affine attention_norm, attention_in, attention_out;
    struct affine hidden_norm, hidden_in, hidden_out;
};

struct gpt2 {
    struct gpt2_config config;
    ag_device *device;
    ag_dtype dtype;
    ag_model *model;
    ag_tensor *words, *places;
    struct affine last_norm;
    struct block blocks[];
};

/* The keys and values of the tokens so far. */
struct cache {
    ag_tensor *length;   /* on the device, so that a recorded step moves on by itself */
    ag_tensor *layers[]; /* each [1, capacity, 2, heads, head width] */
};

/* All of these are called in a scope, to which their failures stick. */

/* Matrices start normal with this deviation; 0 is quicker, if they are to be loaded. */
struct gpt2 *gpt2_create(const struct gpt2_config *, ag_device *, ag_dtype, double deviation);
void gpt2_free(struct gpt2 *gpt2);

/* The mean loss, with dropout, of predicting each token of [batch, length] from those before it. */
ag_tensor *gpt2_loss(const struct gpt2 *gpt2, ag_tensor *windows);

struct cache *cache_create(const struct gpt2 *gpt2, int64_t capacity);
void cache_free(const struct gpt2 *gpt2, struct cache *cache);

/* How much of a cache a step reads, if it leaves so many tokens there. */
int64_t cache_reach(int64_t length);

/* Adds a vector of tokens to the cache, and scores each word of the vocabulary as the next. */
ag_tensor *gpt2_next_scores(const struct gpt2 *gpt2, struct cache *cache, ag_tensor *tokens,
                            int64_t reach);

#endif
