/* A form's name in words: its primitive, its dtype, and if it has them its method and its tile. */
#ifndef ANYGPU_IR_FORM_TEXT_H
#define ANYGPU_IR_FORM_TEXT_H

#include "profiles/profile.h"

/* "matmul float32 blocks 128x128x8/256/2x2/0". The result lives until the end of the statement. */
struct form_text {
    char text[128];
};
struct form_text form_text(const struct form_name *form);

/* False if the text names no form of this release. */
bool form_from_text(const char *text, struct form_name *form);

#endif
