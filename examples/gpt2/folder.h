/* A model's folder, as Hugging Face lays it out. These exit with a message on a failure. */
#ifndef EXAMPLES_GPT2_FOLDER_H
#define EXAMPLES_GPT2_FOLDER_H

#include "model.h"
#include "support/files.h"

#include <jansson.h>

bool folder_has(const char *folder, const char *name);
struct bytes folder_read_text(const char *folder, const char *name);
json_t *folder_read_json(const char *folder, const char *name);

struct gpt2_config folder_read_config(const char *folder);
struct gpt2 *folder_read_model(const char *folder, const struct gpt2_config *, ag_dtype dtype);

/* Makes the folder `to`, with the config and the tokenizer of `from`. */
void folder_copy_settings(const char *from, const char *to);

#endif
