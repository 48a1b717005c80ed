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

/* Scales the values of eight nibbles. With AVX2, a compiler would gather them from memory. */
FUNCTION void look_up(float *values, const float table[16], octet own, bool high_first) {
#ifdef ANYGPU_AVX2
    __m256i shifts = high_first ? _mm256_setr_epi32(4, 0, 12, 8, 20, 16, 28, 24)
                                : _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    __m256i codes = _mm256_srlv_epi32(_mm256_set1_epi32(i32(own.low)), shifts);
    __m256 found = _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), codes),
                                    _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), codes),
                                    _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)));
    _mm256_storeu_ps(values, _mm256_mul_ps(found, _mm256_set1_ps(own.scale)));
#else
    for (u32 item = 0; item < 8; item++)
        values[item] = table[code_in(own.low, 0, item, false, high_first)] * own.scale;
#endif
}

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
        if (codes >= TABLED_HIGH_FIRST) {
            look_up(values + done, table, own, is_high_first(codes));
            continue;
        }
        VECTORIZE
        for (u32 item = 0; item < 8; item++) {
            u32 code = code_in(own.low, own.high, item, codes == BYTES, is_high_first(codes));
            f32 value = value_of(code) * own.scale;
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
