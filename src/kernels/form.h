/* How a group maps onto a GPU: the kernel's form, which is compiled in, and its launch. */
#ifndef ANYGPU_KERNELS_FORM_H
#define ANYGPU_KERNELS_FORM_H

#include "ir/group.h"
#include "ir/packing.h"
#include "kernels/tiling.h"

#include <stddef.h>

struct operand_form {
    uint8_t dtype;
    bool vector;         /* four neighbouring columns are one aligned load or store */
    uint32_t zero, unit; /* dimensions of the domain whose stride is 0, or 1 */
};

/* How a contraction fetches one of its inputs. */
struct fetch_form {
    int16_t lanes;    /* neighbouring threads that take neighbouring runs */
    uint8_t run;      /* neighbouring elements that a thread takes at once */
    bool vector;      /* they are one aligned load */
    bool along_depth; /* neighbouring terms are nearer in memory than neighbouring results */
    bool in_pairs;    /* a thread takes two neighbouring terms, to stage them in one word */
};

/* Everything that a kernel's source depends on. Its first form_bytes() are the kernel's key, and
 * hold no size but those of a window or a head. */
struct form {
    uint8_t primitive;
    uint8_t dtype;               /* of an anchor's inputs */
    capability_set capabilities; /* that it uses */
    bool wide;                   /* indices have 64 bits */
    uint8_t width;               /* neighbouring columns that a thread takes at once: 1 or 4 */
    uint8_t turns;               /* how many times it does so before it stores */
    int16_t threads;
    bool down_columns, exclude_padding;
    uint8_t span;           /* see templates/reduce.kernel */
    bool resident;          /* see templates/reduce.kernel */
    uint8_t sure_turns;     /* of a reduction: those that no lane can be too late for */
    bool crossed;           /* see templates/map.kernel */
    uint8_t method;         /* of a contraction or attention */
    uint8_t residents;      /* workgroups that are to fit on a core */
    bool swapped;           /* see struct tiling */
    bool channels_last;     /* a convolution's second factor has them */
    uint8_t first_axis;     /* of a convolution: 0 for volumes, and 1 for images */
    uint8_t features;       /* of attention, a routine or a sum of segments */
    uint8_t function;       /* of a scan or a sum of segments */
    uint8_t input_count;    /* of a routine or a sum of segments */
    int16_t team, size;     /* of a routine */
    uint8_t format;         /* of a packed weight */
    uint8_t scale_operands; /* that it has */
    int16_t head_width, value_width;
    struct window window;
    struct tile_shape tile;
    struct fetch_form fetches[2];

    int rank;
    uint8_t axes[MAX_DOMAIN_RANK];
    int operand_count, scalar_count, instruction_count, pass_count;
    struct operand_form operands[MAX_GROUP_OPERANDS];
    struct instruction instructions[MAX_INSTRUCTIONS];
};

static inline size_t form_bytes(const struct form *form) {
    return offsetof(struct form, instructions) +
           (size_t)form->instruction_count * sizeof(struct instruction);
}

/* The sizes of a launch; templates/parameters.kernel says what they mean. */
struct grid {
    int64_t workgroups, depth, chunk, splits, lane_shift;
    int64_t batches, rows, columns, row_tiles, column_tiles;
    int64_t groups, channels, lattice[3];
    int64_t joining_workgroups; /* of attention: they follow the others, and join the splits */
};

/* A group with its domain in the order that its kernel wants, and the name of that kernel's form.
 */
struct arranged_group {
    struct group group;
    struct operand operands[MAX_GROUP_OPERANDS];
    struct layout layouts[MAX_FUSING_OPERANDS]; /* of an anchor's inputs, if one is packed */
    struct form_name name;
};

/* The form keeps to the `allowed` capabilities, except that it uses float64 if the group does. */
void form_choose(const struct group *group, const struct gpu_limits *limits, capability_set allowed,
                 struct arranged_group *arranged, struct form *form, struct grid *grid);

#endif
