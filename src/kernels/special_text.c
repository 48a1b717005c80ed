#include "kernels/special_text.h"

#include <ctype.h>
#include <string.h>

extern const char embedded_constants[], embedded_elementary[], embedded_sampling[],
    embedded_special[];

static const char *past_digits(const char *text) { return text + strspn(text, "0123456789"); }

/* A literal has a digit after its point. Without a suffix it is float32 in GLSL and float64 in C++.
 */
static void write_with_suffixes(struct text *text, const char *source, const char *suffix) {
    for (const char *point; (point = strchr(source, '.'));) {
        const char *end = past_digits(point + 1);
        bool is_literal = isdigit((unsigned char)point[1]);
        if (is_literal && *end == 'e')
            end = past_digits(end + 1 + (end[1] == '-'));
        text_append(text, "%.*s%s", (int)(end - source), source, is_literal ? suffix : "");
        source = end;
    }
    text_append(text, "%s", source);
}

void write_special_functions(struct text *text, enum type type) {
    text_append(text,
                "#undef real\n#undef BY_PRECISION\n"
                "#define real %s\n#define BY_PRECISION(for_f32, for_f64) (for_%s)\n",
                type_names[type], type_names[type]);
    const char *const parts[] = {embedded_constants, embedded_elementary, embedded_special,
                                 embedded_sampling, NULL};
    for (const char *const *part = parts; *part; part++)
        write_with_suffixes(text, *part, type == TYPE_F64 ? "LF" : "f");
}
