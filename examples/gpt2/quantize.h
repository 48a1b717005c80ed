#ifndef EXAMPLES_GPT2_QUANTIZE_H
#define EXAMPLES_GPT2_QUANTIZE_H

#include "model.h"

/* Packs the weights of the blocks' linear layers, and frees the floats. The model can then only
 * generate. */
void gpt2_quantize(struct gpt2 *gpt2, const char *format);

#endif
