#ifndef EXAMPLES_SUPPORT_OPTIONS_H
#define EXAMPLES_SUPPORT_OPTIONS_H

#include <stdint.h>

struct options {
    const char *data;
    const char *json; /* or NULL */
    int epochs;
    uint64_t seed;
};

/* Exits after --help, or with a message on a bad flag. */
struct options options_parse(int argc, char **argv);

#endif
