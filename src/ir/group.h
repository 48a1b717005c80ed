/* A fused group: the work of one kernel, as the planner hands it to a back end. */
#ifndef ANYGPU_IR_GROUP_H
#define ANYGPU_IR_GROUP_H

#include "ir/primitive.h"

/* A group's program runs at each point (batch, row, column) of its domain.
 *
 *                     batch            row                    column
 *   map               -                -                      element
 *   reduce            split            result                 term
 *   matmul            split, matrix    row                    column
 *   conv              split, group     channel of the result  the rest of the result
 *   pool              -                image, channel         position in the plane
 *   segments, unpack  -                row                    column
 *
 * The splits of a reduction share its columns among them, as the back end sees fit. */

enum {
    MAX_DOMAIN_RANK = MAX_RANK + 2,
    MAX_GROUP_OPERANDS = 64,
    MAX_GROUP_RECORDS = 48,
    MAX_GROUP_SCALARS = MAX_GROUP_RECORDS * MAX_INPUTS,
    MAX_GROUP_REDUCTIONS = 4,
    /* A record at its worst: each input is fetched, decoded, converted twice and spread; then come
     * the function, its rounding, the output's conversion, its encoding, a spread and a store. */
    MAX_INSTRUCTIONS = MAX_GROUP_RECORDS * (5 * MAX_INPUTS + 7),
};

/* A position on an axis is a row-major index into that axis's dimensions. Dimensions are sorted by
 * axis, and none has size 1. */
struct domain {
    int rank;
    uint8_t axes[MAX_DOMAIN_RANK];
    int64_t sizes[MAX_DOMAIN_RANK];
};

struct operand {
    int slot; /* equal slots mean one storage; a ramp has none */
    ag_dtype dtype;
    bool read, written;
    int64_t offset; /* from an address that is aligned to SLOT_ALIGNMENT bytes */
    int64_t strides[MAX_DOMAIN_RANK];
    int64_t indexed_extent, indexed_stride; /* of a gather or a scatter; else 0 */
};

enum { NO_SLOT = -1, SLOT_ALIGNMENT = 32 };

enum opcode {
    OPCODE_LOAD,   /* the element of operand `source` */
    OPCODE_RAMP,   /* the position of that element, for an operand without memory */
    OPCODE_SCALAR, /* launch scalar `source` */
    OPCODE_ANCHOR, /* result `source` of the anchor */
    OPCODE_GATHER, /* operand `source` at index arguments[0] */
    OPCODE_CHECK,  /* the index arguments[0] if it is within the flag's extent, and else -1 */
    OPCODE_APPLY,  /* `function` of the arguments */
    OPCODE_REDUCE, /* arguments[0] combined over the row's columns by `function` */
    OPCODE_SPREAD, /* arguments[0], a value of the row, at each of its columns */
    OPCODE_STORE,  /* arguments[0] into operand `source`, at index arguments[1] if it has one */
};

enum level {
    LEVEL_UNIFORM, /* a launch scalar */
    LEVEL_ROW,     /* one value for a whole row of a reduction */
    LEVEL_ELEMENT,
};

/* Arguments are the numbers of earlier instructions. Stores come last, so a group may overwrite
 * what it loads. The struct has no padding, since its bytes are part of a kernel's key.
 *
 * A reduction makes passes over each row's columns. Row values of `stage` s are computed before
 * pass s, and reductions of stage s + 1 during it. An element value is computed in each pass whose
 * bit is set in `passes`. Other groups have the one pass. */
struct instruction {
    uint8_t opcode, function;
    uint8_t type;
    uint8_t level, stage, passes;
    uint16_t source;
    uint8_t flag; /* one more than the operand that is set at a bad index, or 0 */
    uint8_t argument_count;
    uint16_t arguments[MAX_INPUTS];
};

struct group {
    struct operation operation; /* of the anchor or a reduction; else a plain map */
    bool down_columns;          /* see reduces_down_columns */
    bool multi_tensor; /* its neighbours in the plan run the same program, on other tensors */
    struct domain domain;

    /* An anchor's inputs are the first operands. These layouts, and not their strides, apply.
     * A primitive that stands alone has one for every operand, and no domain. */
    int layout_count;
    const struct layout *anchor_inputs;
    const struct layout *anchor_result; /* without its dimension of splits */

    int operand_count, scalar_count, instruction_count, pass_count;
    const struct operand *operands;
    const struct instruction *instructions;
};

int64_t domain_count(const struct domain *domain, enum axis axis);
/* The points of one batch of a domain. */
static inline int64_t domain_points(const struct domain *domain) {
    return domain_count(domain, AXIS_ROW) * domain_count(domain, AXIS_COLUMN);
}

/* A group's sizes, as a product. The depth is 0 where there are no products. */
struct summation group_summation(const struct group *group);
/* The least that a group must move: each distinct element once. */
int64_t group_bytes_moved(const struct group *group);

/* Elements from an operand's first to its last, gaps included. */
int64_t operand_span(const struct group *group, int operand);

/* The largest power of two that the operand's address is a multiple of, at every launch. */
uint32_t operand_alignment(const struct operand *operand);

/* Merges neighbouring dimensions of an axis wherever each of the lists of strides allows. */
void domain_simplify(struct domain *domain, int64_t *const *strides, int stride_lists);

#endif
