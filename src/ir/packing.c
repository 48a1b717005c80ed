#include "ir/packing.h"

const struct format_row formats[FORMAT_COUNT] = {
#define FORMAT(constant, name, elements, bytes, scales, reader, codes, code_value)                 \
    {name, elements, bytes, scales, codes, #reader, #code_value},
#include "ir/formats.def"
};

struct layout unpacked_layout(enum format format, const struct layout *bytes) {
    const struct format_row *row = &formats[format];
    int along = bytes->sizes[2] > 1 && bytes->strides[2] == 1 ? 2 : 3, across = 5 - along;
    struct layout elements = {4, 0, {1, 1, bytes->sizes[2], bytes->sizes[3]}, {0}};
    elements.sizes[along] = bytes->sizes[along] / row->block_bytes * row->block_elements;
    elements.strides[along] = 1;
    elements.strides[across] = elements.sizes[along];
    return elements;
}
