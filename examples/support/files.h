/* Whole files. These die on a failure. */
#ifndef EXAMPLES_SUPPORT_FILES_H
#define EXAMPLES_SUPPORT_FILES_H

#include <stdio.h>

/* Followed by a zero, which is not counted. The caller frees them. */
struct bytes {
    char *items;
    size_t count;
};

struct bytes read_bytes(const char *path);

/* Gives UTF-8 whose lines end in LF. The file is in UTF-8, or in whichever of UTF-16 and UTF-32 its
 * byte-order mark names, with any line ends. */
struct bytes read_text(const char *path);

/* If it is killed, what was at `path` stays whole. */
void replace_file(const char *path, struct bytes contents);

FILE *create_file(const char *path);
void finish_file(FILE *file, const char *path);

#endif
