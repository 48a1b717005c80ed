/* The decoders of ir/formats.def, for the CPU and the GPUs alike.
 *
 * A reader fetches a bundle: BUNDLE neighbouring elements, from a multiple of that on. There are 8
 * or 32. The includer says how to load from a `packed` weight:
 *
 * - words_at: a list of words, from a word that is a multiple of their count, or of four;
 * - words_at_half: the same from any half of a word, since GGUF's blocks are aligned no better;
 * - half_at, and for an element, scale_at and offset_at.
 *
 * It also defines OPAQUE, which hides a constant. A compiler that knew it would apply it again for
 * each code, and not once for a word. */

struct bundle {
    word_list codes; /* nibbles fill only the first half of the words */
    f32 scales[2];   /* for the first 16 elements, and for the rest */
    f32 offset;
};

#define BYTE_WORDS u32(BUNDLE / 4)
#define FOR_EACH_WORD                                                                              \
    UNROLL                                                                                         \
    for (u32 word = 0; word < BYTE_WORDS; word++)
/* A bundle's place in a block. A compiler can tell that it is 0 in a block of the same size. */
#define PLACE_IN(block, first) (u32((first) / BUNDLE % ((block) / BUNDLE)) * BUNDLE)

FUNCTION bundle bundle_of(word_list codes, f32 scale, f32 offset) {
    bundle made;
    made.codes = codes, made.scales[0] = made.scales[1] = scale, made.offset = offset;
    return made;
}

/* A code is a nibble or a byte of a word, from some bit on. */
FUNCTION u32 word_with(word_list codes, u32 item, bool are_bytes) {
    u32 word = codes.at[0], number = item / (are_bytes ? 4u : 8u);
    UNROLL
    for (u32 other = 1; other < BYTE_WORDS; other++) /* an index would take memory */
        word = other == number ? codes.at[other] : word;
    return word;
}

FUNCTION u32 first_bit(u32 item, bool are_bytes, bool is_high_first) {
    return are_bytes ? 8u * (item % 4u) : 4u * ((is_high_first ? item ^ 1u : item) % 8u);
}

/* ---- Readers */

FUNCTION bundle read_nibbles(packed weight, index first) {
    return bundle_of(words_at(weight, first / 8, BYTE_WORDS / 2u), scale_at(weight, first),
                     offset_at(weight, first));
}

FUNCTION bundle read_bytes(packed weight, index first) {
    return bundle_of(words_at(weight, first / 4, BYTE_WORDS), scale_at(weight, first), 0.0f);
}

/* The `mask`ed bits of each of a word's bytes, from bit `shift` on. */
FUNCTION u32 bits_in_bytes(u32 word, u32 shift, u32 mask) {
    return word >> shift & mask * 0x01010101u;
}

/* A float16 scale, and 16 bytes whose low nibbles are the first half of the codes. */
FUNCTION bundle read_q4_0(packed weight, index first) {
    index block = first / 32 * 9;
    u32 element = PLACE_IN(32, first);
    word_list nibbles =
        words_at_half(weight, block + (1u + element % 16u / 2u), BUNDLE == 8 ? 2u : 4u);
    word_list codes;
    FOR_EACH_WORD codes.at[word] = nibbles.at[word % 4u] >> (element / 16u + word / 4u) * 4u;
    return bundle_of(codes, float16_value(half_at(weight, block)), 0.0f);
}

/* A float16 scale, and 32 codes. */
FUNCTION bundle read_q8_0(packed weight, index first) {
    index block = first / 32 * 17;
    return bundle_of(words_at_half(weight, block + (1u + PLACE_IN(32, first) / 2u), BYTE_WORDS),
                     float16_value(half_at(weight, block)), 0.0f);
}

/* Q4_K and Q5_K begin with two float16 factors, and six bits of a scale and of a minimum for each
 * of eight parts. The last four parts keep their two high bits at the top of the first four's
 * bytes. Two parts share each 32 bytes of nibbles. */
FUNCTION bundle read_parts(packed weight, index block, index nibbles, u32 element) {
    word_list head = words_at(weight, block, 4u);
    word_list codes =
        words_at(weight, nibbles + (element / 64u * 8u + element % 32u / 4u), BYTE_WORDS);
    u32 part = element / 32u, shift = part % 4u * 8u;
    u32 scale = head.at[1] >> shift, minimum = head.at[2] >> shift, later = head.at[3] >> shift;
    scale = part < 4u ? scale & 63u : (later & 15u) | (scale >> 2 & 48u);
    minimum = part < 4u ? minimum & 63u : (later >> 4 & 15u) | (minimum >> 2 & 48u);
    FOR_EACH_WORD codes.at[word] = bits_in_bytes(codes.at[word], part % 2u * 4u, 15u);
    return bundle_of(codes, float16_value(head.at[0] & 0xffffu) * f32(scale),
                     -(float16_value(head.at[0] >> 16) * f32(minimum)));
}

FUNCTION bundle read_q4_k(packed weight, index first) {
    index block = first / 256 * 36;
    return read_parts(weight, block, block + 4, PLACE_IN(256, first));
}

/* Before the nibbles come 32 bytes of fifth bits, with a bit for each part. */
FUNCTION bundle read_q5_k(packed weight, index first) {
    index block = first / 256 * 44;
    u32 element = PLACE_IN(256, first);
    word_list fifths = words_at(weight, block + (4u + element % 32u / 4u), BYTE_WORDS);
    bundle made = read_parts(weight, block, block + 12, element);
    FOR_EACH_WORD made.codes.at[word] |= bits_in_bytes(fifths.at[word], element / 32u, 1u) << 4;
    return made;
}

/* 128 bytes of nibbles, 64 of the two higher bits, a signed byte that scales each 16 elements, and
 * a float16 factor. Each half of the block has its own half of the first two. */
FUNCTION bundle read_q6_k(packed weight, index first) {
    index block = first / 256 * 105;
    u32 element = PLACE_IN(256, first), side = element / 128u, part = element % 128u / 32u;
    word_list codes = words_at_half(weight, block + (side * 32u + element % 64u / 2u), BYTE_WORDS);
    word_list highs =
        words_at_half(weight, block + (64u + side * 16u + element % 32u / 2u), BYTE_WORDS);
    u32 scales = half_at(weight, block + (96u + element / 32u)) >> element / 16u % 2u * 8u;
    f32 factor = float16_value(half_at(weight, block + 104));
    FOR_EACH_WORD codes.at[word] = bits_in_bytes(codes.at[word], part / 2u * 4u, 15u) |
                                   bits_in_bytes(highs.at[word], part * 2u, 3u) << 4;
    bundle made = bundle_of(codes, factor * f32(i32(scales << 24) >> 24), 0.0f);
    made.scales[1] = factor * f32(i32(scales << 16) >> 24);
    return made;
}

/* ---- The values of codes */

/* GPUs convert far more slowly than they add, and many shift and mask at half the rate. So the code
 * stays where it is in its half of the word, and one mask leaves it beside the exponent at which
 * its last bit is worth 1. */
FUNCTION f32 code_less(u32 word, u32 bit, u32 mask, f32 zero) {
    u32 power = (150u - bit % 16u) << 23;
    u32 filled = word >> bit / 16u * 16u | OPAQUE(0x7f800000u);
    return float_from_bits(filled & (power | mask << bit % 16u)) - (float_from_bits(power) + zero);
}

FUNCTION f32 whole_value(u32 word, u32 bit) { return code_less(word, bit, 255u, 0.0f); }
FUNCTION f32 int4_value(u32 word, u32 bit) { return code_less(word, bit, 15u, 8.0f); }
FUNCTION f32 int6_value(u32 word, u32 bit) { return code_less(word, bit, 255u, 32.0f); }

FUNCTION f32 int8_value(u32 word, u32 bit) {
    return code_less(word ^ OPAQUE(0x80808080u), bit, 255u, 128.0f);
}

FUNCTION f32 one_of_four(u32 code, f32 first, f32 second, f32 third, f32 fourth) {
    return (code & 2u) == 0u ? ((code & 1u) == 0u ? first : second)
                             : ((code & 1u) == 0u ? third : fourth);
}

FUNCTION f32 with_sign_bit(f32 size, u32 bit) { return float_from_bits(bits_of(size) | bit << 31); }

/* Quantiles of the normal distribution, from QLoRA (Dettmers and others, 2023). */
FUNCTION f32 nf4_value(u32 word, u32 bit) {
    u32 code = word >> bit & 15u;
    return one_of_four(code / 4u,
                       one_of_four(code, -1.0f, -0.696192801f, -0.525073051f, -0.394917488f),
                       one_of_four(code, -0.284441382f, -0.18477343f, -0.0910500363f, 0.0f),
                       one_of_four(code, 0.0795802996f, 0.160930201f, 0.246112302f, 0.337915242f),
                       one_of_four(code, 0.440709829f, 0.562617004f, 0.722956836f, 1.0f));
}

/* bitsandbytes' own order, in twelfths. Its negative zero is positive. */
FUNCTION f32 fp4_value(u32 word, u32 bit) {
    u32 code = word >> bit & 15u;
    f32 size = (code & 4u) == 0u ? one_of_four(code, 0.0f, 0.00520833349f, 0.666666687f, 1.0f)
                                 : one_of_four(code, 0.333333343f, 0.5f, 0.166666672f, 0.25f);
    return code > 8u ? -size : size;
}

FUNCTION f32 e2m1_value(u32 word, u32 bit) {
    u32 code = word >> bit & 15u;
    return with_sign_bit((code & 4u) == 0u ? one_of_four(code, 0.0f, 0.5f, 1.0f, 1.5f)
                                           : one_of_four(code, 2.0f, 3.0f, 4.0f, 6.0f),
                         code >> 3);
}

/* By way of the float16 that has the same digits, which is made for two codes at once. Only the
 * code for NaN carries into bit 14. */
FUNCTION f32 e4m3_value(u32 word, u32 bit) {
    u32 pair = word << (8u - bit % 16u);
    u32 sizes = pair >> 1 & 0x3f803f80u;
    pair = (pair & 0x80008000u) | sizes | ((sizes + 0x00800080u) & 0x40004000u);
    return float16_value(pair >> bit / 16u * 16u & 0xffffu) * 256.0f;
}

FUNCTION f32 e5m2_value(u32 word, u32 bit) {
    u32 pair = word << (8u - bit % 16u) & 0xff00ff00u;
    return float16_value(pair >> bit / 16u * 16u & 0xffffu);
}
