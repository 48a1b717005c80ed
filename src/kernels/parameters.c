#include "kernels/parameters.h"

#include "base/arithmetic.h"

#include <string.h>

enum { DIVISOR_WORDS = 3, GRID_WORDS = 5 + 5 * DIVISOR_WORDS };
enum { CONV_WORDS = 1 + 4 * DIVISOR_WORDS };

struct cursor {
    char *next;
    bool wide;
};

static size_t head_bytes(const struct form *form) {
    return (size_t)(1 + form->operand_count + form->scalar_count + 1) * sizeof(uint64_t);
}

size_t parameters_bytes(const struct form *form) {
    int words = GRID_WORDS + (form->rank + 1) * DIVISOR_WORDS +
                form->operand_count * (form->rank + 2) +
                (is_anchor(form->primitive)      ? 3
                 : stands_alone(form->primitive) ? form->operand_count
                                                 : 0) *
                    shape_rank(form) * (DIVISOR_WORDS + 1) +
                (kind_of(form->primitive) == KIND_CONV ? CONV_WORDS : 0) +
                (reads_packed(form->primitive) ? DIVISOR_WORDS : 0);
    /* C++ targets pad the block to the alignment of an address. */
    return head_bytes(form) + (size_t)round_up(words * (form->wide ? 8 : 4), sizeof(uint64_t));
}

int parameters_per_launch(const struct form *form) {
    return form->capabilities & CAN(MULTI_TENSOR)
               ? (int)(MULTI_TENSOR_BYTES / parameters_bytes(form))
               : 1;
}

static void put(struct cursor *cursor, int64_t value) {
    uint32_t narrow = (uint32_t)value;
    size_t bytes = cursor->wide ? sizeof value : sizeof narrow;
    memcpy(cursor->next, cursor->wide ? (void *)&value : (void *)&narrow, bytes);
    cursor->next += bytes;
}

/* Granlund and Montgomery's division by multiplication, exact for numbers below 2^31. */
static void put_divisor(struct cursor *cursor, int64_t value) {
    int shift = cursor->wide ? 0 : log2_up(value);
    put(cursor, value);
    put(cursor, cursor->wide ? 0 : ((((int64_t)1 << shift) - value) << 32) / value + 1);
    put(cursor, shift);
}

static void put_shape(struct cursor *cursor, const struct layout *layout) {
    for (int d = 0; d < layout->rank; d++)
        put_divisor(cursor, layout->sizes[d]);
    for (int d = 0; d < layout->rank; d++)
        put(cursor, layout->strides[d]);
}

void parameters_write_sizes(void *block, const struct group *group, const struct form *form,
                            const struct grid *grid) {
    memset(block, 0, parameters_bytes(form));
    struct cursor cursor = {(char *)block + head_bytes(form), form->wide};
    put(&cursor, grid->workgroups);
    put(&cursor, grid->depth);
    put(&cursor, grid->chunk);
    put(&cursor, grid->splits);
    put(&cursor, grid->lane_shift);
    put_divisor(&cursor, grid->batches);
    put_divisor(&cursor, grid->rows);
    put_divisor(&cursor, grid->columns);
    put_divisor(&cursor, grid->row_tiles);
    put_divisor(&cursor, grid->column_tiles);

    for (int d = 0; d < form->rank; d++)
        put_divisor(&cursor, group->domain.sizes[d]);
    put_divisor(&cursor, 1); /* GLSL has no empty arrays */
    for (int i = 0; i < form->operand_count; i++) {
        for (int d = 0; d < form->rank; d++)
            put(&cursor, group->operands[i].strides[d]);
        put(&cursor, group->operands[i].indexed_extent);
        put(&cursor, group->operands[i].indexed_stride);
    }
    if (is_anchor(form->primitive)) {
        put_shape(&cursor, &group->anchor_inputs[0]);
        put_shape(&cursor, &group->anchor_inputs[group->layout_count > 1]);
        put_shape(&cursor, group->anchor_result);
    }
    for (int i = 0; stands_alone(form->primitive) && i < form->operand_count; i++)
        put_shape(&cursor, &group->anchor_inputs[i]);
    if (reads_packed(form->primitive))
        put_divisor(&cursor, group->operation.run);
    if (kind_of(form->primitive) == KIND_CONV) {
        put(&cursor, grid->groups);
        put_divisor(&cursor, grid->channels);
        for (int axis = 0; axis < LENGTH(grid->lattice); axis++)
            put_divisor(&cursor, grid->lattice[axis]);
    }
}

void parameters_write_head(void *block, const struct group *group, uint32_t first_workgroup,
                           const struct binding *operands, const union scalar *scalars) {
    uint64_t *word = block;
    *word++ = first_workgroup;
    for (int i = 0; i < group->operand_count; i++)
        *word++ = binding_address(operands[i]);
    memcpy(word, scalars, (size_t)group->scalar_count * sizeof *scalars);
}
