/* Choosing tokens. They stay on the device until they are read, so it never waits for the host.
 * These exit with a message on a failure. */
#ifndef EXAMPLES_GPT2_GENERATION_H
#define EXAMPLES_GPT2_GENERATION_H

#include "model.h"

struct sampling {
    double temperature; /* 0 takes the likeliest word */
    int64_t top_k;      /* 0 allows every word */
};

struct generation {
    const struct gpt2 *gpt2;
    struct sampling sampling;
    struct cache *cache;
    ag_tensor *prompt, *latest;
    ag_tensor *chosen;
    int64_t count;      /* of those */
    ag_recording *step; /* from one token to the next */
    int64_t reach;      /* into the cache, of that step */
};

struct generation generation_begin(const struct gpt2 *, const int64_t *prompt,
                                   int64_t prompt_length, int64_t most_tokens, struct sampling);
void generation_advance(struct generation *, int64_t tokens);
/* Waits, and copies every token that has been chosen. */
void generation_read(const struct generation *, int64_t *tokens);
void generation_end(struct generation *);

#endif
