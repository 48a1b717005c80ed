/* Random numbers. Element n of a draw is Philox of the seed and a counter plus n, so it depends on
 * neither the device nor what it is fused with. */
#ifndef ANYGPU_OPS_MATH_RANDOM_H
#define ANYGPU_OPS_MATH_RANDOM_H

#include "ops/core/frame.h"
#include "stream/generator.h"

/* The device's own generator, which ag_seed seeds. */
struct generator device_generator(struct stream *stream);

/* Uniform floats in [low, high). */
const struct view *op_uniform(struct frame *, const struct generator *, ag_dtype,
                              const struct layout *shape, double low, double high);
const struct view *op_normal(struct frame *, const struct generator *, ag_dtype,
                             const struct layout *shape, double mean, double deviation);
/* Uniform int64 values in [low, high). */
const struct view *op_random_integers(struct frame *, const struct generator *,
                                      const struct layout *shape, int64_t low, int64_t high);
/* One random int64, with no dimensions. */
const struct view *op_random_key(struct frame *, const struct generator *);
/* int32 values in which every bit is random, and which the same key gives again. */
const struct view *op_random_words(struct frame *, const struct view *key,
                                   const struct layout *shape);
/* Bools that are true with the given probability. */
const struct view *op_bernoulli(struct frame *, const struct generator *,
                                const struct layout *shape, double probability);
/* Like op_bernoulli, but from a cheaper hash than Philox. Dropout uses this. */
const struct view *op_random_mask(struct frame *, const struct generator *,
                                  const struct layout *shape, double probability);

#endif
