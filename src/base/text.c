#include "base/text.h"

#include "base/utf8.h"

#include <stdio.h>
#include <stdlib.h>

void text_append(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !ARRAY_RESERVE(&text->characters, length + 1)) {
        text->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf(text->characters.items + text->characters.count, (size_t)length + 1, format,
              arguments);
    va_end(arguments);
    text->characters.count += length;
}

void text_append_json(struct text *text, const char *string) {
    if (!string) {
        text_append(text, "null");
        return;
    }
    text_append(text, "\"");
    while (*string) {
        int bytes = utf8_character_bytes(string);
        if (bytes == 0)
            text_append(text, "\\ufffd");
        else if ((unsigned char)*string < ' ')
            text_append(text, "\\u%04x", (unsigned)*string);
        else
            text_append(text, "%s%.*s", *string == '"' || *string == '\\' ? "\\" : "", bytes,
                        string);
        string += bytes ? bytes : 1;
    }
    text_append(text, "\"");
}

void text_free(struct text *text) {
    free(text->characters.items);
    *text = (struct text){0};
}
