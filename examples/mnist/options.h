#ifndef EXAMPLES_MNIST_OPTIONS_H
#define EXAMPLES_MNIST_OPTIONS_H

#include <stdint.h>

struct options {
    const char *data;
    const char *json, *curve, *save, *resume; /* or NULL */
    uint64_t epochs, seed;
};

/* Exits after --help, or with a message on a bad flag. */
struct options options_parse(int argc, char **argv);

#endif
