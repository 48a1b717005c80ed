#include "history.h"

#include "support/checked.h"
#include "support/die.h"

#include <inttypes.h>
#include <stdlib.h>

void history_add(struct history *history, double loss) {
    history->losses = resize(history->losses, (history->count + 1) * sizeof *history->losses);
    history->losses[history->count++] = (float)loss;
}

void history_save(const struct history *history, ag_model *model, ag_optimizer *optimizer,
                  const char *path) {
    enum { LONGEST_NUMBER = 24 };
    char *seed = formatted("%" PRIu64, history->seed);
    char *epochs = formatted("%" PRIu64, history->epochs);
    char *losses = resize(NULL, history->count * LONGEST_NUMBER + 1), *end = losses;
    *end = '\0';
    for (size_t i = 0; i < history->count; i++)
        end += snprintf(end, LONGEST_NUMBER, "%.9g ", history->losses[i]);
    check(ag_checkpoint_save(model, optimizer, path,
                             (ag_note[]){{"seed", seed}, {"epochs", epochs}, {"losses", losses}},
                             3));
    free(seed);
    free(epochs);
    free(losses);
}

struct history history_resume(ag_model *model, ag_optimizer *optimizer, const char *path) {
    ag_scope_begin();
    ag_safetensors *file = ag_safetensors_open(path);
    ag_checkpoint_load(model, optimizer, file);
    check(ag_scope_end());
    struct history history = {whole_note(file, "seed"), whole_note(file, "epochs")};
    char *end;
    for (const char *text = ag_safetensors_note(file, "losses"); text; text = end) {
        float loss = strtof(text, &end);
        if (end == text)
            break;
        history_add(&history, loss);
    }
    ag_safetensors_close(file);
    return history;
}
