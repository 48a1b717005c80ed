#ifndef EXAMPLES_GPT2_OPTIONS_H
#define EXAMPLES_GPT2_OPTIONS_H

#include <anygpu/anygpu.h>

struct options {
    const char *model;
    const char *prompt, *train, *tokenize; /* exactly one is not NULL */
    ag_dtype dtype;
    uint64_t seed;

    uint64_t tokens, top_k; /* 0 if they were not given */
    double temperature;
    const char *quantize; /* a format, or NULL */

    const char *output;
    bool resume;
    uint64_t batch, length, save_every;
    ag_schedule schedule;
    double dropout; /* negative for the config's */
};

/* Exits after --help, or with a message on a bad flag. */
struct options options_parse(int argc, char **argv);

#endif
