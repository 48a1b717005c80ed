#include "settings.h"

#include "folder.h"
#include "support/die.h"

#include <string.h>

#define FILE_NAME "tokenizer.json"
#define CONFIG_NAME "tokenizer_config.json"
#define EXTRAS "extra_special_tokens"
#define OLDER_EXTRAS "additional_special_tokens"

/* GPT-2's class has a default for the first three. */
static const char *const usual_roles[] = {"bos_token", "eos_token", "unk_token",  "sep_token",
                                          "pad_token", "cls_token", "mask_token", NULL};

bool is_set(json_t *object, const char *key, bool otherwise) {
    json_t *given = json_object_get(object, key);
    if (!given || json_is_null(given))
        return otherwise;
    if (!json_is_boolean(given))
        die("the tokenizer's %s must be true or false", key);
    return json_is_true(given);
}

const char *content_of(json_t *token) {
    const char *content =
        json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    if (!content)
        die("the tokenizer's added token %s has no text", json_dumps(token, JSON_ENCODE_ANY));
    return content;
}

static void check_file(json_t *file) {
    require_setting(FILE_NAME, file, "normalizer", "null");
    if (!json_is_object(json_object_get(file, "pre_tokenizer")))
        die(FILE_NAME " has no pre_tokenizer, and this program runs only \"ByteLevel\"");
    require_setting(FILE_NAME, file, "pre_tokenizer.type", "\"ByteLevel\"");
    require_setting(FILE_NAME, file, "pre_tokenizer.use_regex", "true");
    require_setting(FILE_NAME, file, "model.type", "\"BPE\"");
    require_setting(FILE_NAME, file, "model.dropout", "null or 0.0 or 0");
    require_setting(FILE_NAME, file, "model.continuing_subword_prefix", "null or \"\"");
    require_setting(FILE_NAME, file, "model.end_of_word_suffix", "null or \"\"");
    require_setting(FILE_NAME, file, "model.ignore_merges", "false or null");
}

static bool has_general_class(const char *folder, json_t *config) {
    static const char key[] = "tokenizer_class";
    json_t *models = folder_read_json(folder, "config.json");
    bool is_own = json_is_string(json_object_get(config, key));
    require_setting(is_own ? CONFIG_NAME : "config.json", is_own ? config : models, key,
                    "\"GPT2Tokenizer\" or \"GPT2TokenizerFast\" or \"PreTrainedTokenizerFast\" or "
                    "\"PreTrainedTokenizer\" or \"TokenizersBackend\" or null");
    const char *name = json_string_value(json_object_get(is_own ? config : models, key));
    bool is_general = name && !strstr(name, "GPT2");
    json_decref(models);
    return is_general;
}

/* The extra special tokens are a list, or else an object of further roles. */
static void take_extra_roles(struct settings *settings) {
    if (json_object_update(settings->roles, json_object_get(settings->config, EXTRAS)) == 0)
        json_object_del(settings->config, EXTRAS);
}

static void rename_older_extras(json_t *config) {
    if (!json_object_get(config, EXTRAS))
        json_object_set(config, EXTRAS, json_object_get(config, OLDER_EXTRAS));
    json_object_del(config, OLDER_EXTRAS);
}

static bool is_usual_role(const char *key) {
    for (const char *const *role = usual_roles; *role; role++)
        if (strcmp(key, *role) == 0)
            return true;
    return false;
}

/* The map overrides the config, but for the text of an unusual role. */
static void merge_special_tokens_map(json_t *config, const char *folder) {
    json_t *map = folder_read_json(folder, "special_tokens_map.json"), *value;
    const char *key;
    json_object_foreach (map, key, value) {
        bool is_added = strcmp(key, EXTRAS) == 0 &&
                        json_array_extend(json_object_get(config, EXTRAS), value) == 0;
        if (!is_added && (is_usual_role(key) || !json_is_string(json_object_get(config, key))))
            json_object_set(config, key, value);
    }
    json_decref(map);
}

/* The config's own objects do not count, which are those that say their type. */
static void note_special(json_t *texts, json_t *token) {
    if (token && !json_is_null(token) && !json_object_get(token, "__type"))
        json_object_set_new(texts, content_of(token), json_true());
}

static json_t *list_declared(json_t *config) {
    json_t *texts = json_object(), *extras = json_object_get(config, EXTRAS);
    for (const char *const *role = usual_roles; *role; role++)
        note_special(texts, json_object_get(config, *role));
    for (size_t i = 0; i < json_array_size(extras); i++)
        note_special(texts, json_array_get(extras, i));
    return texts;
}

/* The usual roles come first. Any other setting whose name ends as theirs do may be one too. */
static void take_roles(struct settings *settings) {
    json_t *roles = json_object(), *value;
    for (int i = 0; usual_roles[i]; i++) {
        value = json_object_get(settings->config, usual_roles[i]);
        if (value && !json_is_null(value))
            json_object_set(roles, usual_roles[i], value);
        else if (!value && i < 3 && !settings->is_general)
            json_object_set_new(roles, usual_roles[i], json_string("<|endoftext|>"));
    }
    const char *key;
    json_object_foreach (settings->config, key, value) {
        const char *last = strrchr(key, '_');
        if (last && strcmp(last, "_token") == 0 && (json_is_string(value) || json_is_object(value)))
            json_object_set(roles, key, value);
    }
    json_object_update(roles, settings->roles);
    json_object_update_missing(roles,
                               json_object_get(settings->config, "model_specific_special_tokens"));
    json_decref(settings->roles);
    settings->roles = roles;
}

struct settings settings_read(const char *folder) {
    /* model_max_length is often too large for an integer. */
    json_t *config = folder_has(folder, CONFIG_NAME)
                         ? folder_read_json_with(folder, CONFIG_NAME, JSON_DECODE_INT_AS_REAL)
                         : json_object();
    struct settings settings = {.config = config, .roles = json_object()};
    settings.is_general = has_general_class(folder, config);
    require_setting(CONFIG_NAME, config, "fast_tokenizer_files", "null or []");
    require_setting(CONFIG_NAME, config, "fix_mistral_regex", "false or null");
    if (folder_has(folder, FILE_NAME)) {
        settings.file = folder_read_json(folder, FILE_NAME);
        check_file(settings.file);
        json_object_del(config, "add_bos_token"); /* its post_processor decides */
        json_object_del(config, "add_eos_token");
    } else if (settings.is_general) {
        die("the tokenizer_class of '%s' needs a " FILE_NAME, folder);
    }
    rename_older_extras(config);
    take_extra_roles(&settings);
    if (!json_object_get(config, "added_tokens_decoder") &&
        folder_has(folder, "special_tokens_map.json"))
        merge_special_tokens_map(config, folder);
    take_extra_roles(&settings);
    settings.declared = list_declared(config);
    rename_older_extras(config);
    take_roles(&settings);
    settings.adds_space =
        is_set(settings.is_general ? json_object_get(settings.file, "pre_tokenizer") : config,
               "add_prefix_space", false);
    return settings;
}

void settings_free(struct settings *settings) {
    json_decref(settings->file);
    json_decref(settings->config);
    json_decref(settings->roles);
    json_decref(settings->declared);
}

/* ---- What goes around a text */

static void add_template(json_t *frame, json_t *template) {
    size_t position;
    json_t *piece, *tokens;
    json_array_foreach (json_object_get(template, "single"), position, piece) {
        const char *name;
        if (json_unpack(piece, "{s:{s:s}}", "Sequence", "id", &name) == 0 && strcmp(name, "A") == 0)
            json_array_append_new(frame, json_null());
        else if (json_unpack(piece, "{s:{s:s}}", "SpecialToken", "id", &name) != 0 ||
                 json_unpack(template, "{s:{s:{s:o}}}", "special_tokens", name, "ids", &tokens) !=
                     0 ||
                 json_array_extend(frame, tokens) != 0)
            die("the post_processor in " FILE_NAME " has a piece with no tokens: %s",
                json_dumps(piece, JSON_ENCODE_ANY));
    }
    if (json_array_size(frame) == 0)
        die("the post_processor in " FILE_NAME " has no template for a single text");
}

/* ByteLevel changes only offsets. */
static void add_processor(json_t *frame, json_t *processor) {
    const char *type = json_string_value(json_object_get(processor, "type"));
    if (type && strcmp(type, "TemplateProcessing") == 0 && json_array_size(frame) == 0)
        add_template(frame, processor);
    else if (!type || strcmp(type, "ByteLevel") != 0)
        die(FILE_NAME " has a post_processor of type %s, and this program runs only ByteLevel and "
                      "one TemplateProcessing",
            type ? type : "null");
}

static void add_role_if_set(json_t *frame, const struct settings *settings, const char *setting,
                            const char *role) {
    json_t *token = json_object_get(settings->roles, role);
    if (is_set(settings->config, setting, false) && token)
        json_array_append_new(frame, json_string(content_of(token)));
}

json_t *settings_frame(const struct settings *settings) {
    json_t *frame = json_array(), *processor = json_object_get(settings->file, "post_processor");
    json_t *several = json_object_get(processor, "processors");
    if (!processor || json_is_null(processor) ||
        json_object_get(settings->config, "add_bos_token") ||
        json_object_get(settings->config, "add_eos_token")) {
        add_role_if_set(frame, settings, "add_bos_token", "bos_token");
        json_array_append_new(frame, json_null());
        add_role_if_set(frame, settings, "add_eos_token", "eos_token");
        return frame;
    }
    if (!json_is_array(several))
        add_processor(frame, processor);
    for (size_t i = 0; i < json_array_size(several); i++)
        add_processor(frame, json_array_get(several, i));
    if (json_array_size(frame) == 0)
        json_array_append_new(frame, json_null());
    return frame;
}
