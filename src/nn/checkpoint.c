/* docs/c-api.md describes the format. */
#include "files/safetensors.h"
#include "nn/optimizer.h"
#include "routes/routes.h"

#include <stdlib.h>
#include <string.h>

#define OUR_KEYS "anygpu"
#define VERSION_KEY OUR_KEYS ".checkpoint"
#define OPTIMIZER_KEY OUR_KEYS ".optimizer"
#define VERSION "1"

static void add_all(struct named_tensors *all, const char *prefix,
                    const struct named_tensors *some) {
    for (int i = 0; i < some->list.count && scope_status() == AG_OK; i++)
        named_add(all, prefix, some->list.items[i].name, "", some->list.items[i].tensor);
}

/* Opens a scope, and lists the model's tensors under the names that they have in the file. */
static struct named_tensors list_begin(const ag_model *model, const char *prefix) {
    struct named_tensors all = {0};
    scope_enter();
    add_all(&all, prefix, &model->parameters);
    add_all(&all, prefix, &model->buffers);
    return all;
}

static ag_status list_end(struct named_tensors *all) {
    named_free(all);
    return scope_leave();
}

static ag_status load_all(const struct named_tensors *all, const ag_safetensors *file,
                          ag_device *device) {
    TRY(scope_status());
    TRY(stream_finish(device->stream)); /* an older failure would stop it half way */
    for (int reading = 0; reading < 2; reading++) {
        for (int i = 0; i < all->list.count; i++) {
            const struct view *target = &all->list.items[i].tensor->view;
            const struct stored_tensor *stored;
            TRY(safetensors_require(file, all->list.items[i].name, &target->layout, &stored));
            if (reading)
                TRY(safetensors_read_into(stored, target));
        }
    }
    return stream_finish(device->stream);
}

ag_status ag_model_save(ag_model *model, const char *path) {
    TRY(check_handle(model, "model_save", "the model"));
    struct named_tensors all = list_begin(model, "");
    /* transformers refuses a file without this note. */
    ag_safetensors_write(path, all.list.items, all.list.count, &(ag_note){"format", "pt"}, 1);
    return list_end(&all);
}

ag_status ag_model_load(ag_model *model, const ag_safetensors *file, const char *prefix) {
    TRY(check_handle(model, "model_load", "the model"));
    TRY(check_handle(file, "model_load", "the file"));
    struct named_tensors all = list_begin(model, prefix ? prefix : "");
    scope_report(load_all(&all, file, model->device));
    return list_end(&all);
}

/* The state that lives on the host, and tensors that carry it to and from the file. */
struct host_state {
    uint64_t random[2]; /* the seed, and the position in its sequence */
    double learning_rate;
    ag_tensor *random_tensor, *rate_tensor;
};

static struct named_tensors list_run(const ag_model *model, const ag_optimizer *optimizer,
                                     struct host_state *host) {
    struct named_tensors all = list_begin(model, "model.");
    add_all(&all, "optimizer.", &optimizer->state);
    stream_reserve_random(model->device->stream, 0, &host->random[0], &host->random[1]);
    host->learning_rate = optimizer->learning_rate;
    host->random_tensor = named_add(
        &all, "", "generator", "", ag_from_data(model->device, AG_INT64, AG_DIMS(2), host->random));
    host->rate_tensor =
        named_add(&all, "", "learning_rate", "",
                  ag_from_data(model->device, AG_FLOAT64, AG_SCALAR, &host->learning_rate));
    return all;
}

ag_status ag_checkpoint_save(ag_model *model, ag_optimizer *optimizer, const char *path,
                             const ag_note *notes, int note_count) {
    TRY(check_handle(model, "checkpoint_save", "the model"));
    TRY(check_handle(optimizer, "checkpoint_save", "the optimizer"));
    if (note_count < 0 || note_count > LARGEST_HEADER || (note_count && !notes))
        return REJECT("checkpoint_save: the list of notes is NULL, or of an impossible length");
    for (int i = 0; i < note_count; i++)
        if (notes[i].key && strncmp(notes[i].key, OUR_KEYS, strlen(OUR_KEYS)) == 0)
            return REJECT("checkpoint_save: the key '%s' is reserved", notes[i].key);
    ag_note *all_notes = calloc((size_t)note_count + 2, sizeof *all_notes);
    if (!all_notes)
        return scope_report(FAIL_HOST_MEMORY());
    all_notes[0] = (ag_note){VERSION_KEY, VERSION};
    all_notes[1] = (ag_note){OPTIMIZER_KEY, optimizer->kind};
    for (int i = 0; i < note_count; i++)
        all_notes[2 + i] = notes[i];

    struct host_state host;
    struct named_tensors all = list_run(model, optimizer, &host);
    ag_safetensors_write(path, all.list.items, all.list.count, all_notes, note_count + 2);
    free(all_notes);
    return list_end(&all);
}

static ag_status check_notes(const ag_safetensors *file, const ag_optimizer *optimizer) {
    const char *version = ag_safetensors_note(file, VERSION_KEY);
    const char *kind = ag_safetensors_note(file, OPTIMIZER_KEY);
    if (!version)
        return FAIL(AG_BAD_FILE, "'%s' holds tensors, but is not a checkpoint", file->path);
    if (strcmp(version, VERSION) != 0)
        return FAIL(AG_BAD_FILE,
                    "'%s' is a checkpoint of format %s, and this anygpu reads format " VERSION,
                    file->path, version);
    if (!kind || strcmp(kind, optimizer->kind) != 0)
        return FAIL(AG_BAD_FILE, "'%s' was saved with the optimizer %s, not %s", file->path,
                    kind ? kind : "unknown", optimizer->kind);
    return AG_OK;
}

/* Or a smaller model would resume a larger one's run without a word. */
static ag_status check_nothing_is_left(const ag_safetensors *file,
                                       const struct named_tensors *all) {
    if (scope_status() != AG_OK || ag_safetensors_count(file) <= all->list.count)
        return scope_status();
    return FAIL(AG_BAD_FILE, "'%s' holds %d tensors, and this model and optimizer have %d",
                file->path, ag_safetensors_count(file), all->list.count);
}

ag_status ag_checkpoint_load(ag_model *model, ag_optimizer *optimizer, const ag_safetensors *file) {
    TRY(check_handle(model, "checkpoint_load", "the model"));
    TRY(check_handle(optimizer, "checkpoint_load", "the optimizer"));
    TRY(check_handle(file, "checkpoint_load", "the file"));
    TRY(scope_report(check_notes(file, optimizer)));
    struct host_state host;
    struct named_tensors all = list_run(model, optimizer, &host);
    scope_report(check_nothing_is_left(file, &all));
    scope_report(load_all(&all, file, model->device));
    ag_read(host.random_tensor, host.random, sizeof host.random);
    ag_read(host.rate_tensor, &host.learning_rate, sizeof host.learning_rate);
    if (ag_set_learning_rate(optimizer, host.learning_rate) == AG_OK) {
        stream_seed(model->device->stream, host.random[0], host.random[1]);
        optimizer->scale.is_applied = false;
    }
    return list_end(&all);
}
