/* The folder that training writes. These exit with a message on a failure. */
#ifndef EXAMPLES_GPT2_OUTPUT_H
#define EXAMPLES_GPT2_OUTPUT_H

#include "options.h"

#define CHECKPOINT "checkpoint.safetensors"
#define WEIGHTS "model.safetensors"

/* Refuses a folder with a file that the run would replace, or that would pass for part of its
 * model. It writes nothing, and is quick. */
void output_check(const struct options *options);

/* Makes the folder of a new run, with the config and the tokenizer of --model. A resumed run's must
 * hold no weights but its own. */
void output_prepare(const struct options *options, ag_model *model);

#endif
