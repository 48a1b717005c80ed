/* The decoders of ir/formats.def, for the CPU and the GPUs alike. The includer says how to load
 * from a `packed` weight: word_at, half_at, and scale_at and offset_at for an element.
 *
 * A reader fetches eight neighbouring elements, from a multiple of eight on. Nibbles are all in
 * `low`. GGUF's blocks are aligned only to two bytes, unless their size is a multiple of four. */

struct octet {
    u32 low, high;
    f32 scale, offset;
};

FUNCTION octet octet_of(u32 low, u32 high, f32 scale, f32 offset) {
    octet made;
    made.low = low, made.high = high, made.scale = scale, made.offset = offset;
    return made;
}

FUNCTION u32 code_in(u32 low, u32 high, u32 item, bool are_bytes, bool is_high_first) {
    return are_bytes ? (item < 4u ? low : high) >> 8u * (item % 4u) & 255u
                     : low >> 4u * (is_high_first ? item ^ 1u : item) & 15u;
}

/* ---- Readers */

FUNCTION octet read_nibbles(packed weight, index first) {
    return octet_of(word_at(weight, first / 8), 0u, scale_at(weight, first),
                    offset_at(weight, first));
}

FUNCTION octet read_bytes(packed weight, index first) {
    return octet_of(word_at(weight, first / 4), word_at(weight, first / 4 + 1),
                    scale_at(weight, first), 0.0f);
}

FUNCTION u32 halves_at(packed weight, index place) {
    return half_at(weight, place) | half_at(weight, place + 1) << 16;
}

/* The `mask`ed bits of each of a word's bytes, from bit `shift` on. */
FUNCTION u32 bits_in_bytes(u32 word, u32 shift, u32 mask) {
    return word >> shift & mask * 0x01010101u;
}

/* A float16 scale, and 16 bytes whose low nibbles are the first half of the codes. */
FUNCTION octet read_q4_0(packed weight, index first) {
    index block = first / 32 * 9, codes = block + 1 + first % 16 / 2;
    u32 shift = u32(first % 32 / 16) * 4u;
    return octet_of(bits_in_bytes(halves_at(weight, codes), shift, 15u),
                    bits_in_bytes(halves_at(weight, codes + 2), shift, 15u),
                    float16_value(half_at(weight, block)), 0.0f);
}

/* A float16 scale, and 32 codes. */
FUNCTION octet read_q8_0(packed weight, index first) {
    index block = first / 32 * 17, codes = block + 1 + first % 32 / 2;
    return octet_of(halves_at(weight, codes), halves_at(weight, codes + 2),
                    float16_value(half_at(weight, block)), 0.0f);
}

/* Q4_K and Q5_K begin with two float16 factors, and six bits of a scale and of a minimum for each
 * of eight parts. The last four parts keep their two high bits at the top of the first four's
 * bytes. Two parts share each 32 bytes of nibbles. */
FUNCTION octet read_parts(packed weight, index block, index nibbles, u32 element) {
    u32 part = element / 32u, shift = part % 4u * 8u, factors = word_at(weight, block);
    u32 scale = word_at(weight, block + 1) >> shift, minimum = word_at(weight, block + 2) >> shift;
    u32 later = word_at(weight, block + 3) >> shift;
    scale = part < 4u ? scale & 63u : (later & 15u) | (scale >> 2 & 48u);
    minimum = part < 4u ? minimum & 63u : (later >> 4 & 15u) | (minimum >> 2 & 48u);
    nibbles += part / 2u * 8u + element % 32u / 4u;
    return octet_of(bits_in_bytes(word_at(weight, nibbles), part % 2u * 4u, 15u),
                    bits_in_bytes(word_at(weight, nibbles + 1), part % 2u * 4u, 15u),
                    float16_value(factors & 0xffffu) * f32(scale),
                    -(float16_value(factors >> 16) * f32(minimum)));
}

FUNCTION octet read_q4_k(packed weight, index first) {
    index block = first / 256 * 36;
    return read_parts(weight, block, block + 4, u32(first % 256));
}

/* Before the nibbles come 32 bytes of fifth bits, with a bit for each part. */
FUNCTION octet read_q5_k(packed weight, index first) {
    index block = first / 256 * 44, fifths = block + 4 + first % 32 / 4;
    u32 element = u32(first % 256);
    octet codes = read_parts(weight, block, block + 12, element);
    codes.low |= bits_in_bytes(word_at(weight, fifths), element / 32u, 1u) << 4;
    codes.high |= bits_in_bytes(word_at(weight, fifths + 1), element / 32u, 1u) << 4;
    return codes;
}

/* 128 bytes of nibbles, 64 of the two higher bits, a signed byte that scales each 16 elements, and
 * a float16 factor. Each half of the block has its own half of the first two. */
FUNCTION octet read_q6_k(packed weight, index first) {
    index block = first / 256 * 105;
    u32 element = u32(first % 256), low_shift = element % 128u / 64u * 4u;
    u32 high_shift = element % 128u / 32u * 2u;
    index lows = block + (element / 128u * 32u + element % 64u / 2u);
    index highs = block + (64u + element / 128u * 16u + element % 32u / 2u);
    u32 scale = half_at(weight, block + (96u + element / 32u)) >> element / 16u % 2u * 8u;
    return octet_of(bits_in_bytes(halves_at(weight, lows), low_shift, 15u) |
                        bits_in_bytes(halves_at(weight, highs), high_shift, 3u) << 4,
                    bits_in_bytes(halves_at(weight, lows + 2), low_shift, 15u) |
                        bits_in_bytes(halves_at(weight, highs + 2), high_shift, 3u) << 4,
                    float16_value(half_at(weight, block + 104)) * f32(i32(scale << 24) >> 24),
                    0.0f);
}

/* ---- The values of codes */

FUNCTION f32 whole_value(u32 code) { return f32(i32(code)); }
FUNCTION f32 int4_value(u32 code) { return f32(i32(code) - 8); }
FUNCTION f32 int6_value(u32 code) { return f32(i32(code) - 32); }
FUNCTION f32 int8_value(u32 code) { return f32(i32(code << 24) >> 24); }

FUNCTION f32 one_of_four(u32 code, f32 first, f32 second, f32 third, f32 fourth) {
    return (code & 2u) == 0u ? ((code & 1u) == 0u ? first : second)
                             : ((code & 1u) == 0u ? third : fourth);
}

FUNCTION f32 with_sign_bit(f32 size, u32 bit) { return float_from_bits(bits_of(size) | bit << 31); }

/* Quantiles of the normal distribution, from QLoRA (Dettmers and others, 2023). */
FUNCTION f32 nf4_value(u32 code) {
    return one_of_four(code / 4u,
                       one_of_four(code, -1.0f, -0.696192801f, -0.525073051f, -0.394917488f),
                       one_of_four(code, -0.284441382f, -0.18477343f, -0.0910500363f, 0.0f),
                       one_of_four(code, 0.0795802996f, 0.160930201f, 0.246112302f, 0.337915242f),
                       one_of_four(code, 0.440709829f, 0.562617004f, 0.722956836f, 1.0f));
}

/* bitsandbytes' own order, in twelfths. Its negative zero is positive. */
FUNCTION f32 fp4_value(u32 code) {
    f32 size = (code & 4u) == 0u ? one_of_four(code, 0.0f, 0.00520833349f, 0.666666687f, 1.0f)
                                 : one_of_four(code, 0.333333343f, 0.5f, 0.166666672f, 0.25f);
    return code > 8u ? -size : size;
}

FUNCTION f32 e2m1_value(u32 code) {
    return with_sign_bit((code & 4u) == 0u ? one_of_four(code, 0.0f, 0.5f, 1.0f, 1.5f)
                                           : one_of_four(code, 2.0f, 3.0f, 4.0f, 6.0f),
                         code >> 3);
}

FUNCTION f32 e4m3_value(u32 code) {
    u32 bits = code & 127u;
    f32 normal = float_from_bits(bits == 127u ? 0x7fc00000u : (bits << 20) + (120u << 23));
    return with_sign_bit(bits < 8u ? f32(i32(bits)) * 0.001953125f : normal, code >> 7);
}

FUNCTION f32 e5m2_value(u32 code) { return float16_value(code << 8); }
