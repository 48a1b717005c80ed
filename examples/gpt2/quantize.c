#include "quantize.h"

#include "support/checked.h"

enum { GROUP = 32 };

/* The new model takes over each tensor that is still needed. Their names no longer matter. */
struct heir {
    ag_model *model;
    int count;
};

static void inherit(struct heir *heir, ag_tensor **tensor) {
    char name[16];
    snprintf(name, sizeof name, "%d", heir->count++);
    *tensor = ag_model_add_buffer(heir->model, name, *tensor);
}

static void inherit_norm(struct heir *heir, struct affine *norm) {
    inherit(heir, &norm->weight);
    inherit(heir, &norm->bias);
}

static void pack(struct heir *heir, struct affine *layer, const char *format) {
    ag_scope_begin();
    ag_quantize(ag_transpose(layer->weight, 0, 1), format, GROUP, &layer->packed);
    inherit(heir, &layer->packed.bytes);
    inherit(heir, &layer->packed.scales);
    inherit(heir, &layer->bias);
    layer->weight = NULL;
    check(ag_scope_end());
}

void gpt2_quantize(struct gpt2 *gpt2, const char *format) {
    ag_scope_begin();
    struct heir heir = {ag_model_create(gpt2->device)};
    inherit(&heir, &gpt2->words);
    inherit(&heir, &gpt2->places);
    inherit_norm(&heir, &gpt2->last_norm);
    for (struct block *block = gpt2->blocks; block < gpt2->blocks + gpt2->config.layers; block++) {
        inherit_norm(&heir, &block->attention_norm);
        inherit_norm(&heir, &block->hidden_norm);
        pack(&heir, &block->attention_in, format);
        pack(&heir, &block->attention_out, format);
        pack(&heir, &block->hidden_in, format);
        pack(&heir, &block->hidden_out, format);
    }
    ag_model_free(gpt2->model);
    gpt2->model = heir.model;
    check(ag_scope_end());
}
