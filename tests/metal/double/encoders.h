/* Compute and blit encoders, with the rules that Metal's validation layer holds them to. */
#ifndef METAL_DOUBLE_ENCODERS_H
#define METAL_DOUBLE_ENCODERS_H

#include "commands.h"

struct encoder *compute_encoder_of(struct command_buffer *commands, SEL selector,
                                   NSUInteger dispatch_type);
struct encoder *blit_encoder_of(struct command_buffer *commands);

#endif
