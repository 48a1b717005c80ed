/* A model's folder, as Hugging Face lays it out. These exit with a message on a failure. */
#ifndef EXAMPLES_GPT2_FOLDER_H
#define EXAMPLES_GPT2_FOLDER_H

#include "model.h"
#include "support/files.h"

#include <jansson.h>

bool folder_has(const char *folder, const char *name);
struct bytes folder_read_text(const char *folder, const char *name);
json_t *folder_read_json(const char *folder, const char *name);
json_t *folder_read_json_with(const char *folder, const char *name, size_t jansson_flags);

/* Refuses a value that would make the result silently wrong. `path` is a key, or "key.inner", and
 * `accepted` is values in JSON, with " or " between them. A setting that is left out passes. */
void require_setting(const char *file, json_t *json, const char *path, const char *accepted);

struct gpt2_config folder_read_config(const char *folder);
struct gpt2 *folder_read_model(const char *folder, const struct gpt2_config *, ag_dtype dtype);

#endif
