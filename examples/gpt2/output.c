#include "output.h"

#include "folder.h"
#include "support/die.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const settings[] = {"config.json",
                                       "generation_config.json",
                                       "tokenizer.json",
                                       "tokenizer_config.json",
                                       "vocab.json",
                                       "merges.txt",
                                       "added_tokens.json",
                                       "special_tokens_map.json",
                                       NULL};
static const char *const weights[] = {WEIGHTS, "model.safetensors.index.json", "pytorch_model.bin",
                                      "pytorch_model.bin.index.json", NULL};

/* A link that leads nowhere is the user's too. */
static bool is_taken(const char *folder, const char *name) {
    char *path = formatted("%s/%s", folder, name);
    struct stat facts;
    bool exists = lstat(path, &facts) == 0;
    free(path);
    return exists;
}

/* Such as a run leaves that was ended before its first save. */
static bool is_copy(const struct options *options, const char *name) {
    char *source = formatted("%s/%s", options->model, name);
    char *target = formatted("%s/%s", options->output, name);
    struct stat facts;
    bool is_same =
        folder_has(options->model, name) && stat(target, &facts) == 0 && S_ISREG(facts.st_mode);
    if (is_same) {
        struct bytes a = read_bytes(source), b = read_bytes(target);
        is_same = a.count == b.count && memcmp(a.items, b.items, a.count) == 0;
        free(a.items);
        free(b.items);
    }
    free(source);
    free(target);
    return is_same;
}

void output_check(const struct options *options) {
    const char *output = options->output;
    bool has_run = is_taken(output, CHECKPOINT);
    if (options->resume && !has_run)
        die("there is no " CHECKPOINT " in '%s' to resume from", output);
    if (options->resume)
        return;
    if (has_run)
        die("'%s' holds a run already, in " CHECKPOINT "; add --resume, or choose another --output",
            output);
    for (const char *const *name = weights; *name; name++)
        if (is_taken(output, *name))
            die("'%s' holds a model already, in %s; choose another --output", output, *name);
    for (const char *const *name = settings; *name; name++)
        if (is_taken(output, *name) && !is_copy(options, *name))
            die("'%s/%s' is not this model's; move it, or choose another --output", output, *name);
}

static void make_folder(const char *folder) {
    char *path = formatted("%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            die("cannot make the folder '%s': %s", path, strerror(errno));
    }
    free(path);
}

static void copy_file(const char *from, const char *to, const char *name) {
    char *source = formatted("%s/%s", from, name), *target = formatted("%s/%s", to, name);
    struct bytes bytes = read_bytes(source);
    replace_file(target, bytes);
    free(bytes.items);
    free(source);
    free(target);
}

/* A run saves its parameters under their own names, and nothing else. */
static void require_own_weights(const char *output, ag_model *model) {
    char *path = formatted("%s/" WEIGHTS, output);
    ag_scope_begin();
    ag_safetensors *file = ag_safetensors_open(path);
    ag_scope_end();
    bool is_own = ag_safetensors_count(file) == ag_model_parameter_count(model);
    for (int i = 0; is_own && i < ag_model_parameter_count(model); i++)
        is_own = ag_safetensors_has(file, ag_model_parameter_name(model, i));
    if (!is_own)
        die("'%s' is not this run's; move it, and resume again", path);
    ag_safetensors_close(file);
    free(path);
}

void output_prepare(const struct options *options, ag_model *model) {
    const char *output = options->output;
    make_folder(output);
    if (access(output, W_OK) != 0)
        die("cannot write in '%s': %s", output, strerror(errno));
    if (options->resume && is_taken(output, WEIGHTS))
        require_own_weights(output, model);
    for (const char *const *name = settings; *name && !options->resume; name++)
        if (folder_has(options->model, *name) && !is_taken(output, *name))
            copy_file(options->model, output, *name);
}
