#include "generation.h"

#include "support/checked.h"

#include <float.h>
#include <math.h>

struct generation generation_begin(const struct gpt2 *gpt2, const int64_t *prompt,
                                   int64_t prompt_length, int64_t most_tokens,
                                   struct sampling sampling) {
    ag_scope_begin();
    struct generation generation = {gpt2, sampling,
                                    cache_create(gpt2, prompt_length + most_tokens)};
    generation.prompt =
        ag_keep(ag_from_data(gpt2->device, AG_INT64, AG_DIMS(prompt_length), prompt));
    generation.latest = ag_keep(ag_zeros(gpt2->device, AG_INT64, AG_DIMS(1)));
    generation.chosen = ag_keep(ag_zeros(gpt2->device, AG_INT64, AG_DIMS(most_tokens)));
    check(ag_scope_end());
    return generation;
}

static ag_tensor *choose(ag_tensor *scores, struct sampling sampling) {
    if (sampling.temperature == 0)
        return ag_argmax(scores, AG_ALL, true);
    ag_tensor *allowed = NULL;
    if (sampling.top_k) {
        allowed = ag_slice(ag_argsort(scores, 0, true), 0, 0, sampling.top_k, 1);
        scores = ag_gather(scores, 0, allowed);
    }
    /* With the best at 0, a low temperature cannot overflow. */
    scores = ag_sub(ag_cast(scores, AG_FLOAT32), ag_amax(scores, AG_ALL, true));
    ag_tensor *weights = ag_exp(ag_div(scores, ag_number(fmax(sampling.temperature, FLT_MIN))));
    ag_tensor *drawn = ag_multinomial(weights, 1, false);
    return allowed ? ag_gather(allowed, 0, drawn) : drawn;
}

static void choose_next(const struct generation *generation, ag_tensor *unseen) {
    ag_scope_begin();
    ag_no_grad();
    struct cache *cache = generation->cache;
    ag_tensor *next = choose(gpt2_next_scores(generation->gpt2, cache, unseen, generation->reach),
                             generation->sampling);
    ag_tensor *place = ag_sub(cache->length, ag_integer(ag_size(generation->prompt, 0)));
    ag_index_copy_(generation->chosen, 0, ag_unsqueeze(place, 0), next);
    ag_copy_(generation->latest, next);
    check(ag_scope_end());
}

void generation_advance(struct generation *generation, int64_t tokens) {
    for (; tokens > 0; tokens--, generation->count++) {
        int64_t reach = cache_reach(ag_size(generation->prompt, 0) + generation->count);
        bool is_recorded = generation->step && reach == generation->reach;
        generation->reach = reach;
        if (generation->count == 0) {
            choose_next(generation, generation->prompt);
            continue;
        }
        if (!is_recorded) {
            ag_recording_free(generation->step);
            check(ag_capture_begin(generation->gpt2->device));
            choose_next(generation, generation->latest);
            ag_scope_begin();
            generation->step = ag_capture_end(generation->gpt2->device);
            check(ag_scope_end());
        }
        check(ag_replay(generation->step));
    }
}

void generation_read(const struct generation *generation, int64_t *tokens) {
    ag_scope_begin();
    ag_read(ag_slice(generation->chosen, 0, 0, generation->count, 1), tokens,
            (size_t)generation->count * sizeof *tokens);
    check(ag_scope_end());
}

void generation_end(struct generation *generation) {
    cache_free(generation->gpt2, generation->cache);
    ag_recording_free(generation->step);
    ag_release(generation->prompt);
    ag_release(generation->latest);
    ag_release(generation->chosen);
}
