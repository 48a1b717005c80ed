/* A loop for each format of packed weights, around the decoders that the GPUs use too. */
#include "kernels/cpu/dialect.h"

#define index int64_t
typedef struct packed_weight packed;
typedef struct octet octet;

FUNCTION u32 word_at(packed weight, index place) {
    u32 word;
    memcpy(&word, weight.bytes + place * 4, sizeof word);
    return word;
}

FUNCTION u32 half_at(packed weight, index place) {
    uint16_t half;
    memcpy(&half, weight.bytes + place * 2, sizeof half);
    return half;
}

/* The loops point `scales` at those of the present group. */
FUNCTION f32 scale_at(packed weight, index element) {
    (void)element;
    return weight.kind == EXPONENT_SCALES ? exponent_scale(*(const uint8_t *)weight.scales)
                                          : *(const float *)weight.scales;
}

FUNCTION f32 offset_at(packed weight, index element) {
    (void)element;
    return weight.kind == SCALES_AND_OFFSETS ? ((const float *)weight.scales)[1] : 0;
}

#include "kernels/templates/formats.h"

FUNCTION void unpack(float *values, packed weight, int64_t first, int64_t count,
                     octet read(packed, index), enum codes codes, f32 value_of(u32)) {
    float table[16];
    for (u32 code = 0; code < 16; code++)
        table[code] = value_of(code);
    int scale_bytes = weight.kind == EXPONENT_SCALES ? 1 : 4 * (1 + has_offsets(weight.kind));
    int64_t next_group = (first / weight.group + 1) * weight.group;
    weight.scales = (const char *)weight.scales + first / weight.group * scale_bytes;
    for (int64_t done = 0; done < count; done += 8) {
        if (first + done == next_group) {
            next_group += weight.group;
            weight.scales = (const char *)weight.scales + scale_bytes;
        }
        octet own = read(weight, first + done);
        VECTORIZE
        for (u32 item = 0; item < 8; item++) {
            u32 code = code_in(own.low, own.high, item, codes == BYTES, is_high_first(codes));
            f32 value = (codes >= TABLED_HIGH_FIRST ? table[code] : value_of(code)) * own.scale;
            values[done + item] = has_offsets(weight.kind) ? value + own.offset : value;
        }
    }
}

void VARIANT(unpack)(float *values, enum format format, packed weight, int64_t first,
                     int64_t count) {
    switch (format) {
#define FORMAT(constant, name, elements, bytes, scales, reader, codes, code_value)                 \
    case FORMAT_##constant:                                                                        \
        weight.kind = scales; /* a constant, for the compiler's sake */                            \
        unpack(values, weight, first, count, reader, codes, code_value);                           \
        break;
#include "ir/formats.def"
    case FORMAT_COUNT:
        break;
    }
}
