#ifndef EXAMPLES_GPT2_TRAINING_H
#define EXAMPLES_GPT2_TRAINING_H

#include "model.h"
#include "options.h"
#include "tokenizer.h"

/* Trains on the text's windows in order, round and round. Returns false if a signal ended it early,
 * after a checkpoint. Exits with a message on a failure. */
bool fine_tune(const struct options *options, struct gpt2_config config, struct tokens text);

#endif
