/* Command lines, from a table that is also the help. */
#ifndef EXAMPLES_SUPPORT_FLAGS_H
#define EXAMPLES_SUPPORT_FLAGS_H

#include <stdbool.h>
#include <stdint.h>

/* It sets whichever one of the pointers is given. A table ends with a row that has no name. */
struct flag {
    const char *name, *value, *help; /* "epochs", "N", "passes over the data" */
    bool *is_given;
    const char **text;
    uint64_t *whole;
    double *real;
    uint64_t low, high; /* of a number */
};

/* Exits after --help, or with a message on a bad flag. */
void flags_parse(int argc, char **argv, const char *program, const char *usage,
                 const struct flag *flags);

bool read_whole_number(const char *text, uint64_t *value);

/* Dies unless the file can be written: now, and not after the work. It leaves the file as it is. */
void require_writable(const char *path);

#endif
