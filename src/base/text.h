/* A growing string. A zeroed one is empty; check `failed` once, after the last append. */
#ifndef ANYGPU_BASE_TEXT_H
#define ANYGPU_BASE_TEXT_H

#include "base/array.h"
#include "base/error.h"

struct text {
    ARRAY(char) characters; /* zero-terminated once anything has been appended */
    bool failed;
};

void text_append(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* As a JSON string, which is valid whatever the bytes are. */
void text_append_json(struct text *text, const char *string);
void text_free(struct text *text);

#endif
