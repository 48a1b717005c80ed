#include "folder.h"

#include "support/checked.h"
#include "support/die.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool folder_has(const char *folder, const char *name) {
    char *path = formatted("%s/%s", folder, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

struct bytes folder_read_text(const char *folder, const char *name) {
    char *path = formatted("%s/%s", folder, name);
    struct bytes text = read_text(path);
    free(path);
    return text;
}

json_t *folder_read_json_with(const char *folder, const char *name, size_t jansson_flags) {
    struct bytes text = folder_read_text(folder, name);
    json_error_t error;
    json_t *json = json_loadb(text.items, text.count, jansson_flags, &error);
    if (!json)
        die("line %d of '%s/%s' is not JSON: %s", error.line, folder, name, error.text);
    if (!json_is_object(json))
        die("'%s/%s' is not a JSON object", folder, name);
    free(text.items);
    return json;
}

json_t *folder_read_json(const char *folder, const char *name) {
    return folder_read_json_with(folder, name, 0);
}

void require_setting(const char *file, json_t *json, const char *path, const char *accepted) {
    char *keys = formatted("%s", path), *rest;
    for (char *key = strtok_r(keys, ".", &rest); key; key = strtok_r(NULL, ".", &rest))
        json = json_object_get(json, key);
    free(keys);
    if (!json)
        return;
    char *text = json_dumps(json, JSON_ENCODE_ANY);
    char *all = formatted(" or %s or ", accepted), *one = formatted(" or %s or ", text);
    if (!strstr(all, one))
        die("%s has %s: %.200s, and this program runs only %s", file, path, text, accepted);
    free(text);
    free(all);
    free(one);
}

/* ---- config.json. What it leaves out has transformers' default. */

static double setting(json_t *config, const char *key, double otherwise, double low, double high) {
    json_t *given = json_object_get(config, key);
    if (!given || json_is_null(given))
        return otherwise;
    double value = json_number_value(given);
    if (!json_is_number(given) || value < low || value > high)
        die("%s in config.json must be a number from %.10g to %.10g", key, low, high);
    return value;
}

static int64_t size(json_t *config, const char *key, int64_t otherwise, int64_t most) {
    double value = setting(config, key, (double)otherwise, 1, (double)most);
    if (value != (double)(int64_t)value)
        die("%s in config.json must be a whole number", key);
    return (int64_t)value;
}

/* transformers takes its general name for a size before GPT-2's own. */
static const char *key_in(json_t *config, const char *general, const char *own) {
    return json_object_get(config, general) ? general : own;
}

static void require_gpt2(json_t *config) {
    static const char *const rows[][2] = {
        {"model_type", "\"gpt2\""},
        {"activation_function", "\"gelu_new\" or \"gelu_pytorch_tanh\" or \"gelu_fast\""},
        {"scale_attn_weights", "true"},
        {"scale_attn_by_inverse_layer_idx", "false"},
        {"tie_word_embeddings", "true"},
        {"is_causal", "true"},
        {"sliding_window", "null"},
        {"attention_chunk_size", "null"},
        {"per_layer_config", "null or {}"},
        {"quantization_config", "null"},
        {"transformers_weights",
         "null or \"model.safetensors\" or \"model.safetensors.index.json\""}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        require_setting("config.json", config, rows[i][0], rows[i][1]);
}

struct gpt2_config folder_read_config(const char *folder) {
    enum { LARGEST = 1 << 24, MOST_LAYERS = 1 << 10 };
    json_t *json = folder_read_json(folder, "config.json");
    require_gpt2(json);
    const char *width = key_in(json, "hidden_size", "n_embd");
    const char *heads = key_in(json, "num_attention_heads", "n_head");
    struct gpt2_config config = {
        .vocabulary = size(json, "vocab_size", 50257, LARGEST),
        .context =
            size(json, key_in(json, "max_position_embeddings", "n_positions"), 1024, LARGEST),
        .width = size(json, width, 768, LARGEST),
        .layers = size(json, key_in(json, "num_hidden_layers", "n_layer"), 12, MOST_LAYERS),
        .heads = size(json, heads, 12, LARGEST),
        .end_of_text = (int64_t)setting(json, "eos_token_id", 50256, 0, LARGEST),
        .epsilon = setting(json, "layer_norm_epsilon", 1e-5, 0, 1),
        .dropout = {setting(json, "embd_pdrop", 0.1, 0, 1), setting(json, "attn_pdrop", 0.1, 0, 1),
                    setting(json, "resid_pdrop", 0.1, 0, 1)}};
    config.hidden_width = size(json, "n_inner", 4 * config.width, LARGEST);
    config.start_of_text = (int64_t)setting(json, "bos_token_id", LARGEST, -1, LARGEST);
    if (config.start_of_text < 0 || config.start_of_text >= config.vocabulary)
        config.start_of_text = config.end_of_text;
    if (json_is_null(json_object_get(json, "eos_token_id")))
        config.end_of_text = -1;
    if (config.width % config.heads)
        die("%s in config.json does not divide %s", heads, width);
    json_decref(json);
    return config;
}

/* transformers uses a head that differs from the embeddings, whatever the config says. */
static void require_tied_head(const ag_safetensors *file, const struct gpt2 *gpt2) {
    static const char name[] = "lm_head.weight";
    if (!ag_safetensors_has(file, name))
        return;
    ag_scope_begin();
    ag_no_grad();
    ag_tensor *head = ag_cast(ag_safetensors_read(file, name, gpt2->device), gpt2->dtype);
    ag_tensor *differs = ag_keep(ag_any(ag_ne(head, gpt2->words), AG_ALL, false));
    check(ag_scope_end());
    if (take_item(differs) != 0)
        die("the weights have an %s that is not wte.weight, and this program runs only tied ones",
            name);
}

struct gpt2 *folder_read_model(const char *folder, const struct gpt2_config *config,
                               ag_dtype dtype) {
    ag_scope_begin();
    ag_safetensors *file = ag_safetensors_open(folder);
    struct gpt2 *gpt2 = gpt2_create(config, ag_default_device(), dtype, 0);
    check(ag_scope_end());
    /* The names depend on whether the model was saved with its head. */
    const char *prefix = ag_safetensors_has(file, "wte.weight") ? "" : "transformer.";
    char *surplus = formatted("%sh.%" PRId64 ".ln_1.weight", prefix, config->layers);
    if (ag_safetensors_has(file, surplus))
        die("the weights have more layers than n_layer in config.json: there is a %s", surplus);
    free(surplus);
    check(ag_model_load(gpt2->model, file, prefix));
    require_tied_head(file, gpt2);
    ag_safetensors_close(file);
    return gpt2;
}
