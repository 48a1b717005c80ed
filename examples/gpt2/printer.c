#include "printer.h"

#include <stdbool.h>

/* The ranges are those of the Unicode Standard's table 3-7. This is 0 if no character starts so. */
static size_t length_from(unsigned char first) {
    return first < 0x80   ? 1
           : first < 0xc2 ? 0
           : first < 0xe0 ? 2
           : first < 0xf0 ? 3
           : first < 0xf5 ? 4
                          : 0;
}

static bool may_follow(const struct printer *printer, unsigned char byte) {
    unsigned char first = printer->count == 1 ? printer->held[0] : 0;
    return byte >= (first == 0xe0   ? 0xa0
                    : first == 0xf0 ? 0x90
                                    : 0x80) &&
           byte <= (first == 0xed   ? 0x9f
                    : first == 0xf4 ? 0x8f
                                    : 0xbf);
}

void printer_add(struct printer *printer, struct bytes bytes) {
    for (size_t i = 0; i < bytes.count; i++) {
        unsigned char byte = (unsigned char)bytes.items[i];
        if (!may_follow(printer, byte))
            printer_end(printer);
        printer->held[printer->count++] = byte;
        size_t length = length_from(printer->held[0]);
        if (length == 0) {
            printer_end(printer);
        } else if (printer->count == length) {
            fwrite(printer->held, 1, length, stdout);
            printer->count = 0;
        }
    }
}

void printer_end(struct printer *printer) {
    if (printer->count)
        fputs("\xef\xbf\xbd", stdout);
    printer->count = 0;
}
