#include "folder.h"

#include "support/checked.h"
#include "support/die.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

json_t *folder_read_json(const char *folder, const char *name) {
    struct bytes text = folder_read_text(folder, name);
    json_error_t error;
    json_t *json = json_loadb(text.items, text.count, 0, &error);
    if (!json)
        die("line %d of '%s/%s' is not JSON: %s", error.line, folder, name, error.text);
    if (!json_is_object(json))
        die("'%s/%s' is not a JSON object", folder, name);
    free(text.items);
    return json;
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

/* Another value would make it another network, and the text silently wrong. */
static void require(json_t *config, const char *key, const char *accepted) {
    json_t *given = json_object_get(config, key);
    char *text = given ? json_dumps(given, JSON_ENCODE_ANY) : NULL;
    if (text && (json_is_number(given) || !strstr(accepted, text)))
        die("config.json has %s: %s, and this program runs only %s", key, text, accepted);
    free(text);
}

struct gpt2_config folder_read_config(const char *folder) {
    enum { LARGEST = 1 << 24, MOST_LAYERS = 1 << 10 };
    json_t *json = folder_read_json(folder, "config.json");
    require(json, "model_type", "\"gpt2\"");
    require(json, "activation_function", "\"gelu_new\" or \"gelu_pytorch_tanh\" or \"gelu_fast\"");
    require(json, "scale_attn_weights", "true");
    require(json, "scale_attn_by_inverse_layer_idx", "false");
    require(json, "tie_word_embeddings", "true");
    struct gpt2_config config = {
        .vocabulary = size(json, "vocab_size", 50257, LARGEST),
        .context = size(json, "n_positions", 1024, LARGEST),
        .width = size(json, "n_embd", 768, LARGEST),
        .layers = size(json, "n_layer", 12, MOST_LAYERS),
        .heads = size(json, "n_head", 12, LARGEST),
        .end_of_text = (int64_t)setting(json, "eos_token_id", 50256, 0, LARGEST),
        .epsilon = setting(json, "layer_norm_epsilon", 1e-5, 0, 1),
        .dropout = {setting(json, "embd_pdrop", 0.1, 0, 1), setting(json, "attn_pdrop", 0.1, 0, 1),
                    setting(json, "resid_pdrop", 0.1, 0, 1)}};
    config.hidden_width = size(json, "n_inner", 4 * config.width, LARGEST);
    if (config.width % config.heads)
        die("n_head in config.json does not divide n_embd");
    json_decref(json);
    return config;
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
    ag_safetensors_close(file);
    return gpt2;
}

static void copy_file(const char *from, const char *to, const char *name) {
    char *source = formatted("%s/%s", from, name), *target = formatted("%s/%s", to, name);
    struct bytes bytes = read_bytes(source);
    FILE *file = create_file(target);
    fwrite(bytes.items, 1, bytes.count, file);
    finish_file(file, target);
    free(bytes.items);
    free(source);
    free(target);
}

void folder_copy_settings(const char *from, const char *to) {
    static const char *const names[] = {"config.json",       "generation_config.json",
                                        "tokenizer.json",    "tokenizer_config.json",
                                        "vocab.json",        "merges.txt",
                                        "added_tokens.json", "special_tokens_map.json"};
    char *path = formatted("%s/", to);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            die("cannot make the folder '%s': %s", path, strerror(errno));
    }
    free(path);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (folder_has(from, names[i]))
            copy_file(from, to, names[i]);
}
