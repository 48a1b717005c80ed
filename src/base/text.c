#include "base/text.h"

#include "base/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

static const char units[] = "KMGT";

struct size_text size_text(int64_t bytes) {
    struct size_text result;
    double size = (double)bytes;
    int unit = -1;
    for (; size >= 1024 && units[unit + 1]; unit++)
        size /= 1024;
    if (unit < 0)
        snprintf(result.text, sizeof result.text, "%d bytes", (int)bytes);
    else
        snprintf(result.text, sizeof result.text, "%.1f %ciB", size, units[unit]);
    return result;
}

static bool is_digit(char character) { return character >= '0' && character <= '9'; }

/* Not strtod, whose decimal point is the locale's. */
bool size_from_text(const char *text, int64_t *bytes) {
    double size = 0, place = 1;
    for (text += strspn(text, " "); is_digit(*text); text++)
        size = 10 * size + (*text - '0');
    if (*text == '.')
        for (text++; is_digit(*text); text++)
            size += (*text - '0') * (place /= 10);
    text += strspn(text, " ");
    for (int unit = 0; units[unit]; unit++) {
        if (strncasecmp(text, &units[unit], 1) == 0) {
            size *= (double)((int64_t)1024 << 10 * unit);
            text += text[1] == 'i' ? 2 : 1;
            break;
        }
    }
    text += *text == 'B' || *text == 'b';
    if (text[strspn(text, " \r\n")] || size < 1 || size > 0x1p62)
        return false;
    *bytes = (int64_t)size;
    return true;
}
