/* Foundation's strings, arrays and errors. */
#ifndef METAL_DOUBLE_FOUNDATION_H
#define METAL_DOUBLE_FOUNDATION_H

#include "runtime.h"

struct string {
    struct object object;
    char *text;
};

struct array {
    struct object object;
    NSUInteger count;
    void *items[2]; /* owned */
};

/* Each is autoreleased. */
struct string *string_of(const char *text);
struct error *error_of(NSInteger code, const char *description);

#endif
