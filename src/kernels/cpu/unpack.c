/* A loop for each format of packed weights, around the decoders that the GPUs use too. */
#include "kernels/cpu/dialect.h"

#define index int64_t
#define BUNDLE 8
#define OPAQUE(bits) (bits)
typedef struct bundle bundle;

typedef struct {
    u32 at[4];
} word_list;

/* The bytes, with the scale and the offset of the present group. */
typedef struct {
    const uint8_t *bytes;
    f32 scale, offset;
} packed;

#define scale_at(weight, element) (weight).scale
#define offset_at(weight, element) (weight).offset
#define words_at(weight, place, count) words_at_half(weight, 2 * (place), count)

FUNCTION word_list words_at_half(packed weight, index place, u32 count) {
    word_list found = {0};
    memcpy(found.at, weight.bytes + place * 2, count * sizeof(u32));
    return found;
}

FUNCTION u32 half_at(packed weight, index place) {
    uint16_t half;
    memcpy(&half, weight.bytes + place * 2, sizeof half);
    return half;
}

#include "kernels/templates/formats.h"

/* Scales the values of eight nibbles. With AVX2, a compiler would gather them from memory. */
FUNCTION void look_up(float *values, const float table[16], bundle own, bool high_first) {
#ifdef ANYGPU_AVX2
    __m256i shifts = high_first ? _mm256_setr_epi32(4, 0, 12, 8, 20, 16, 28, 24)
                                : _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    __m256i codes = _mm256_srlv_epi32(_mm256_set1_epi32(i32(own.codes.at[0])), shifts);
    __m256 found = _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), codes),
                                    _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), codes),
                                    _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)));
    _mm256_storeu_ps(values, _mm256_mul_ps(found, _mm256_set1_ps(own.scales[0])));
#else
    for (u32 item = 0; item < 8; item++)
        values[item] =
            table[own.codes.at[0] >> first_bit(item, false, high_first) & 15] * own.scales[0];
#endif
}

FUNCTION packed in_group(const struct packed_weight *weight, enum scales kind, int64_t group) {
    const uint8_t *codes = weight->operands[WEIGHT_SCALES];
    const f32 *scales = weight->operands[WEIGHT_SCALES], *table = weight->operands[NESTED_TABLE];
    const f32 *factors = weight->operands[NESTED_FACTORS],
              *offset = weight->operands[NESTED_OFFSET];
    packed present = {weight->operands[WEIGHT_BYTES], 1, 0};
    if (kind == EXPONENT_SCALES)
        present.scale = exponent_scale(codes[group]);
    else if (kind == SCALES_AND_OFFSETS)
        present.scale = scales[2 * group], present.offset = scales[2 * group + 1];
    else if (kind == FLOAT_SCALES && scales)
        present.scale =
            table ? table[codes[group]] * factors[group / NESTED_GROUP] + *offset : scales[group];
    return present;
}

FUNCTION void unpack(float *values, const struct packed_weight *weight, int64_t first,
                     int64_t count, enum scales kind, bundle read(packed, index), enum codes codes,
                     f32 value_of(u32, u32)) {
    float table[16];
    for (u32 code = 0; code < 16; code++)
        table[code] = value_of(code, 0);
    int64_t group = first / weight->group, next_group = (group + 1) * weight->group;
    packed present = in_group(weight, kind, group);
    for (int64_t done = 0; done < count; done += BUNDLE) {
        if (first + done == next_group) {
            next_group += weight->group;
            present = in_group(weight, kind, ++group);
        }
        bundle own = read(present, first + done);
        if (codes >= TABLED_HIGH_FIRST) {
            look_up(values + done, table, own, is_high_first(codes));
            continue;
        }
        VECTORIZE
        for (u32 item = 0; item < BUNDLE; item++) {
            u32 word = word_with(own.codes, item, codes == BYTES);
            u32 bit = first_bit(item, codes == BYTES, is_high_first(codes));
            f32 value = value_of(word >> bit, 0) * own.scales[0];
            values[done + item] = has_offsets(kind) ? value + own.offset : value;
        }
    }
}

void VARIANT(unpack)(float *values, enum format format, const struct packed_weight *weight,
                     int64_t first, int64_t count) {
    switch (format) {
#define FORMAT(constant, name, elements, bytes, scales, reader, codes, code_value)                 \
    case FORMAT_##constant:                                                                        \
        unpack(values, weight, first, count, scales, reader, codes, code_value);                   \
        break;
#include "ir/formats.def"
    case FORMAT_COUNT:
        break;
    }
}
