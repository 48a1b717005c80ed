/* Assembles a kernel's source from a prelude, templates and the group's own program. */
#ifndef ANYGPU_KERNELS_SOURCE_H
#define ANYGPU_KERNELS_SOURCE_H

#include "base/text.h"
#include "kernels/form.h"

void source_write(struct text *source, const char *prelude, const struct gpu_limits *limits,
                  const struct form *form);

#endif
