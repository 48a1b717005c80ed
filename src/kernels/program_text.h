/* A group's program, in the kernel dialect. Instruction n becomes the variable vn. */
#ifndef ANYGPU_KERNELS_PROGRAM_TEXT_H
#define ANYGPU_KERNELS_PROGRAM_TEXT_H

#include "base/text.h"
#include "kernels/form.h"

/* The type in which a scan or a sum of segments applies its function. */
static inline enum type combined_type(const struct form *form) {
    return dtypes[form->primitive == PRIMITIVE_SCAN ? form->operands[form->input_count].dtype
                                                    : form->dtype]
        .type;
}

/* Defines the functions of ir/functions.def that the program uses. */
void write_scalar_functions(struct text *text, const struct form *form);

/* Defines finish(batch, row, column, the anchor's results...), which runs the program on WIDTH
 * columns of a map or an anchor. */
void write_finish(struct text *text, const struct form *form);

/* The body of a reduction's kernel. */
void write_passes(struct text *text, const struct form *form);

#endif
