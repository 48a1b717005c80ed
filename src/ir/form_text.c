#include "ir/form_text.h"

#include "base/arithmetic.h"
#include "ir/primitive.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const primitive_names[] = {
#define PRIMITIVE(name, ...) #name,
#define TRANSFER(name) #name,
#include "ir/primitives.def"
};

static const char *const method_names[] = {
#define METHOD(constant, name) name,
#include "profiles/methods.def"
};

struct form_text form_text(const struct form_name *form) {
    struct form_text words;
    const struct tile_shape *tile = &form->tile;
    bool has_method = has_methods(form->primitive);
    int length = snprintf(words.text, sizeof words.text, "%s %s%s%s",
                          primitive_names[form->primitive], dtypes[form->dtype].name,
                          has_method ? " " : "", has_method ? method_names[form->method] : "");
    if (tile->threads)
        snprintf(words.text + length, sizeof words.text - (size_t)length, " %dx%dx%d/%d/%dx%d/%d",
                 tile->rows, tile->columns, tile->depth, tile->threads, tile->row_blocks,
                 tile->column_blocks, tile->depths_at_once);
    for (char *letter = words.text; *letter; letter++)
        *letter = (char)(isupper((unsigned char)*letter) ? *letter - 'A' + 'a' : *letter);
    return words;
}

bool form_from_text(const char *text, struct form_name *form) {
    int16_t numbers[7] = {0};
    text += strspn(text, " ");
    char *rest = strchr(text, '/') ? strrchr(text, ' ') : NULL;
    for (int i = 0; rest && *rest && i < LENGTH(numbers); i++)
        numbers[i] = (int16_t)strtol(rest + 1, &rest, 10);
    _Static_assert(sizeof numbers == sizeof form->tile, "the text has every member");
    memcpy(&form->tile, numbers, sizeof numbers);
    for (form->primitive = 0; form->primitive < LENGTH(primitive_names); form->primitive++)
        for (form->dtype = 0; form->dtype < DTYPE_COUNT; form->dtype++)
            for (form->method = 0; form->method < LENGTH(method_names); form->method++)
                if (strcmp(form_text(form).text, text) == 0)
                    return true;
    return false;
}
