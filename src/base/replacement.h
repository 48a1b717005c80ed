/* Writing a file so that readers see the old one or the whole new one. */
#ifndef ANYGPU_BASE_REPLACEMENT_H
#define ANYGPU_BASE_REPLACEMENT_H

#include "base/partial_files.h"

#include <stdbool.h>
#include <stddef.h>

struct replacement {
    const char *path;
    char temporary[PATH_CAPACITY];
    int descriptor;
    int error; /* the first errno, after which nothing more is written */
};

/* First removes what killed replacements left in the folder. The permissions are less the umask.
 * It must be ended, even if it has an error. */
void replacement_begin(struct replacement *, const char *path, unsigned permissions);
void replacement_write(struct replacement *, const void *content, size_t bytes);
/* Puts the new file in place, or after an error removes it. A `durable` one outlasts a loss of
 * power. Returns the error. */
int replacement_end(struct replacement *, bool durable);

#endif
