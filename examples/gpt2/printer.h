/* Prints bytes as valid UTF-8. A token may end within a character, and a model may never finish
 * one; then it prints U+FFFD, as Python does. A zeroed printer is ready. */
#ifndef EXAMPLES_GPT2_PRINTER_H
#define EXAMPLES_GPT2_PRINTER_H

#include "support/files.h"

struct printer {
    unsigned char held[4];
    size_t count;
};

void printer_add(struct printer *printer, struct bytes bytes);
/* Gives up on an unfinished character. */
void printer_end(struct printer *printer);

#endif
