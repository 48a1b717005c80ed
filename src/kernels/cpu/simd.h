/* The few vector operations that the hand-written loops need, and the names of this variant. */
#ifndef ANYGPU_KERNELS_CPU_SIMD_H
#define ANYGPU_KERNELS_CPU_SIMD_H

#include "kernels/cpu/loops.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define VECTORIZE _Pragma("omp simd")

#if defined(ANYGPU_AVX512)
#define VARIANT(name) name##_avx512
#elif defined(ANYGPU_AVX2)
#define VARIANT(name) name##_avx2
#else
#define VARIANT(name) name##_baseline
#endif

extern const struct pointwise_loops VARIANT(pointwise_loops);
extern const struct window_loops VARIANT(window_loops);
void VARIANT(multiply)(const struct product *product);
void VARIANT(multiply_row)(const struct product *product);
unpack_loop VARIANT(unpack);

#if defined(ANYGPU_AVX512)

#include <immintrin.h>
enum { LANES = 16 };
typedef __m512 vector;
ALWAYS_INLINE vector vector_load(const float *from) { return _mm512_loadu_ps(from); }
ALWAYS_INLINE void vector_store(float *to, vector value) { _mm512_storeu_ps(to, value); }
ALWAYS_INLINE vector vector_splat(float value) { return _mm512_set1_ps(value); }
ALWAYS_INLINE vector vector_add(vector a, vector b) { return _mm512_add_ps(a, b); }
ALWAYS_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
    return _mm512_fmadd_ps(a, b, c);
}

#elif defined(ANYGPU_AVX2)

#include <immintrin.h>
#define SIMD_NAME "AVX2"
enum { LANES = 8 };
typedef __m256 vector;
ALWAYS_INLINE vector vector_load(const float *from) { return _mm256_loadu_ps(from); }
ALWAYS_INLINE void vector_store(float *to, vector value) { _mm256_storeu_ps(to, value); }
ALWAYS_INLINE vector vector_splat(float value) { return _mm256_set1_ps(value); }
ALWAYS_INLINE vector vector_add(vector a, vector b) { return _mm256_add_ps(a, b); }
ALWAYS_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

#elif defined(__aarch64__)

#include <arm_neon.h>
#define SIMD_NAME "NEON"
enum { LANES = 4 };
typedef float32x4_t vector;
ALWAYS_INLINE vector vector_load(const float *from) { return vld1q_f32(from); }
ALWAYS_INLINE void vector_store(float *to, vector value) { vst1q_f32(to, value); }
ALWAYS_INLINE vector vector_splat(float value) { return vdupq_n_f32(value); }
ALWAYS_INLINE vector vector_add(vector a, vector b) { return vaddq_f32(a, b); }
ALWAYS_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
    return vfmaq_f32(c, a, b);
}

#else

#include <string.h>
#define SIMD_NAME "portable C"
enum { LANES = 4 };
typedef struct {
    float lane[LANES];
} vector;
ALWAYS_INLINE vector vector_load(const float *from) {
    return (vector){{from[0], from[1], from[2], from[3]}};
}
ALWAYS_INLINE void vector_store(float *to, vector value) { memcpy(to, &value, sizeof value); }
ALWAYS_INLINE vector vector_splat(float value) { return (vector){{value, value, value, value}}; }
ALWAYS_INLINE vector vector_add(vector a, vector b) {
    UNROLL
    for (int i = 0; i < LANES; i++)
        a.lane[i] += b.lane[i];
    return a;
}
ALWAYS_INLINE vector vector_multiply_add(vector a, vector b, vector c) {
    UNROLL
    for (int i = 0; i < LANES; i++)
        c.lane[i] += a.lane[i] * b.lane[i];
    return c;
}

#endif
#endif
