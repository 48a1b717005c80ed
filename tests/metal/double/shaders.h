#ifndef METAL_DOUBLE_SHADERS_H
#define METAL_DOUBLE_SHADERS_H

#include "commands.h"

void run_product(const struct command *command);

#endif
