/* The real or complex numbers that routines compute with, and the ways to share a loop. */

/* Scratch memory, by indices that may be 64 bits wide, which GLSL's arrays do not take. */
#define HELD(array, place) scratch.array[u32(place)]
#define HELD_AT(array, row, column) scratch.array[u32(row)][u32(column)]

#if IS_COMPLEX
#define number realx2

FUNCTION number number_of(real x, real y) {
    number made;
    made.x = x, made.y = y;
    return made;
}

FUNCTION real real_part(number z) { return z.x; }
FUNCTION real imaginary_part(number z) { return z.y; }
FUNCTION number plus(number z, number w) { return number_of(z.x + w.x, z.y + w.y); }
FUNCTION number minus(number z, number w) { return number_of(z.x - w.x, z.y - w.y); }
FUNCTION number conjugate(number z) { return number_of(z.x, -z.y); }
FUNCTION number times_real(number z, real by) { return number_of(z.x * by, z.y * by); }
FUNCTION number over_real(number z, real by) {
    return number_of(quotient(z.x, by), quotient(z.y, by));
}

FUNCTION number times(number z, number w) {
    return number_of(multiply_add(z.x, w.x, -(z.y * w.y)), multiply_add(z.x, w.y, z.y * w.x));
}

FUNCTION number plus_product(number sum, number z, number w) {
    return number_of(multiply_add(z.x, w.x, multiply_add(-z.y, w.y, sum.x)),
                     multiply_add(z.x, w.y, multiply_add(z.y, w.x, sum.y)));
}

FUNCTION real squared_size(number z) { return z.x * z.x + z.y * z.y; }
/* LAPACK chooses pivots by this too. */
FUNCTION real rough_size(number z) { return magnitude(z.x) + magnitude(z.y); }

/* The divisor is first brought near 1, so that its square neither overflows nor vanishes. */
FUNCTION number over(number z, number by) {
    real size = rough_size(by);
    number near_one = over_real(by, size);
    return over_real(times(z, conjugate(near_one)), size * squared_size(near_one));
}

#define load_number(operand, offset)                                                               \
    number_of(load_real(operand, offset), load_real(operand, (offset) + STRIDE(operand, 3)))
#define store_number(operand, offset, z)                                                           \
    store_real(operand, offset, real_part(z)),                                                     \
        store_real(operand, (offset) + STRIDE(operand, 3), imaginary_part(z))
#else
#define number real
#define number_of(x, y) (x)
#define real_part(z) (z)
#define imaginary_part(z) real(0)
#define plus(z, w) ((z) + (w))
#define minus(z, w) ((z) - (w))
#define conjugate(z) (z)
#define times(z, w) ((z) * (w))
#define times_real times
#define over quotient
#define over_real quotient
#define plus_product(sum, z, w) multiply_add(z, w, sum)
#define squared_size(z) ((z) * (z))
#define rough_size magnitude
#define load_number load_real
#define store_number store_real
#endif

#define from_real(x) number_of(real(x), real(0))
#define less_product(sum, z, w) plus_product(sum, times_real(z, real(-1)), w)
/* The distance from 1 to the next number. */
#define EPSILON real(IS_DOUBLE != 0 ? 2.220446049e-16f : 1.192092896e-7f)

/* An element of the task's matrix. */
#define AT(operand, row, column)                                                                   \
    (batch * STRIDE(operand, 0) + (row)*STRIDE(operand, 1) + (column)*STRIDE(operand, 2))
#define LOAD(operand, row, column) load_number(operand, AT(operand, row, column))
#define STORE(operand, row, column, z) store_number(operand, AT(operand, row, column), z)

/* In the first loop a member always gets the same items, wherever it starts. The other two nest.
 * NOLINTBEGIN(bugprone-macro-parentheses): these declare the item */
#define FOR_OWN(item, first, end)                                                                  \
    for (index item = (first) + (MEMBER + TEAM - (first) % TEAM) % TEAM; item < (end); item += TEAM)
#define IS_OWN(item) ((item) % TEAM == MEMBER)
#define ACROSS (TEAM < 16 ? TEAM : 16)
#define FOR_DOWN(item, first, end)                                                                 \
    for (index item = (first) + MEMBER / ACROSS; item < (end); item += TEAM / ACROSS)
#define FOR_ACROSS(item, first, end)                                                               \
    for (index item = (first) + MEMBER % ACROSS; item < (end); item += ACROSS)
/* Over an array that is to stay in registers. */
#define FOR_EACH(item)                                                                             \
    UNROLL                                                                                         \
    for (u32 item = 0; item < SIZE; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Keeps a factorization's first failure. */
#define NOTE_FAILURE(operand, place)                                                               \
    if (MEMBER == 0 && load_integer(operand, AT(operand, 0, 0)) == 0)                              \
    store_integer(operand, AT(operand, 0, 0), i32(FIRST + (place) + 1))
