/* Vector operations for one SIMD level and one lane type. The algorithms are in Cython.
 *
 * The build defines the level (CKNN_BASELINE, CKNN_AVX2, CKNN_AVX512, CKNN_NEON) and CKNN_LANE_BITS.
 * simd.pxd says what each operation does. */
#ifndef CKNN_SIMD_H
#define CKNN_SIMD_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu.h"

/* A universal macOS build compiles every level for both architectures. The half that never runs gets plain C. */
#if !defined(__x86_64__) && !defined(_M_X64)
#undef CKNN_AVX2
#undef CKNN_AVX512
#endif
#if !defined(__aarch64__) && !defined(_M_ARM64)
#undef CKNN_NEON
#endif

/* Kernels pass constants to inline functions to get one loop per norm, so inlining is not optional. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#include <intrin.h>
#pragma fp_contract(off) /* before Visual Studio 2022, /fp:precise still fuses a product and a sum */
#define CYTHON_INLINE __forceinline
static CYTHON_INLINE int lowest_bit(unsigned mask) { unsigned long bit; _BitScanForward(&bit, mask); return (int)bit; }
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#define lowest_bit(mask) __builtin_ctz(mask)
#endif
#define OP static CYTHON_INLINE

#if CKNN_LANE_BITS == 32
typedef float real;
typedef int32_t lane_int;
#define BY_TYPE(for_float, for_double) for_float
#else
typedef double real;
typedef int64_t lane_int;
#define BY_TYPE(for_float, for_double) for_double
#endif
#define REAL_MAX BY_TYPE(FLT_MAX, DBL_MAX)
#define REAL_MIN BY_TYPE(FLT_MIN, DBL_MIN)
#define REAL_EPSILON BY_TYPE(FLT_EPSILON, DBL_EPSILON)
#define EXPONENT_BIAS BY_TYPE(127, 1023)
#define MANTISSA_BITS BY_TYPE(23, 52)
#define LANES_LOG2 (VECTOR_BYTES_LOG2 - BY_TYPE(2, 3))
#define LANES (1 << LANES_LOG2)
#define ALL_LANES ((1u << LANES) - 1)

#if defined(CKNN_AVX512) || defined(CKNN_AVX2) /* ---------------------------------------- x86 */
#include <immintrin.h>
#ifdef CKNN_AVX512
#define VECTOR_BYTES_LOG2 6
#define X86(name) _mm512_##name
#define WHOLE(name) _mm512_##name##si512
typedef BY_TYPE(__m512, __m512d) vec;
typedef __m512i ivec;
#else
#define VECTOR_BYTES_LOG2 5
#define X86(name) _mm256_##name
#define WHOLE(name) _mm256_##name##si256
typedef BY_TYPE(__m256, __m256d) vec;
typedef __m256i ivec;
#endif
#define TYPED(name) BY_TYPE(X86(name##_ps), X86(name##_pd))
#define AS_INT BY_TYPE(WHOLE(castps_), WHOLE(castpd_))
#define count_bits(mask) ((int)_mm_popcnt_u32(mask))
#define v_load TYPED(loadu)
#define v_store TYPED(storeu)
#define v_splat TYPED(set1)
#define v_add TYPED(add)
#define v_sub TYPED(sub)
#define v_mul TYPED(mul)
#define v_div TYPED(div)
#define v_fma TYPED(fmadd)
#define v_min TYPED(min)
#define v_max TYPED(max)
#define v_sqrt TYPED(sqrt)
#define v_and TYPED(and)
#define v_or TYPED(or)
#define v_xor TYPED(xor)
OP vec v_abs(vec a) { return TYPED(andnot)(v_splat(-0.0f), a); }

#define ROW_BIAS 128
#define b_splat X86(set1_epi32)
#define b_min X86(min_epu8)
#define b_add X86(add_epi32)
#define b_to_real BY_TYPE(X86(cvtepi32_ps), AS_REAL)
#define v_min_positive(a, b) AS_REAL(X86(min_epi32)(AS_INT(a), AS_INT(b)))
#define v_max_positive(a, b) AS_REAL(X86(max_epi32)(AS_INT(a), AS_INT(b)))
/* Without this fence GCC 12 keeps each sum twice, once for each type it is cast to, and spills the tile. */
#ifdef _MSC_VER
#define fenced(a) (a)
#else
OP ivec fenced(ivec a) { __asm__("" : "+v"(a)); return a; }
#endif
#define b_max(a, b) fenced(X86(max_epu8)(a, b))
OP ivec b_load(const void *from) { return WHOLE(loadu_)((const ivec *)from); }
OP ivec b_gap(ivec a, ivec b) { return X86(sub_epi8)(b_max(a, b), b_min(a, b)); }
OP ivec b_largest(ivec a) {
    a = b_max(a, X86(slli_epi32)(a, 16));
    return X86(srli_epi32)(b_max(a, X86(slli_epi32)(a, 8)), 24);
}

#ifdef CKNN_AVX512
#define TILE_QUERIES 8
#define TILE_VECTORS 3
#define QUERY_CODE_LIMIT 127
#define AS_REAL TYPED(castsi512)
#define v_least TYPED(reduce_min)
#define v_greatest TYPED(reduce_max)
#define v_total TYPED(reduce_add)
#define b_dot(sum, rows, query) fenced(_mm512_dpbusd_epi32(sum, rows, query))
OP void store_low_bytes(uint8_t *to, ivec a) { _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8(a)); }
#define narrow_floats _mm256_loadu_ps
#define lane_bytes(from) _mm_loadu_si128((const __m128i *)(from))
OP __m256i narrow_bytes(const uint8_t *from) { return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from)); }
OP unsigned v_at_most(vec a, vec b) { return BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_LE_OQ); }
OP vec v_tally(vec counts, vec a, vec b) { return TYPED(mask_add)(counts, v_at_most(a, b), counts, v_splat(1)); }
OP vec v_compress(vec a, unsigned mask) { return TYPED(mask_compress)(a, mask, a); }
OP void v_store_first(real *to, vec a, int count) { TYPED(mask_storeu)(to, (1u << count) - 1, a); }
#else
#define TILE_QUERIES 4
#define TILE_VECTORS 2
#define QUERY_CODE_LIMIT 63 /* so that a pair of products cannot saturate 16 bits */
#define AS_REAL TYPED(castsi256)
OP unsigned v_at_most(vec a, vec b) { return TYPED(movemask)(TYPED(cmp)(a, b, _CMP_LE_OQ)); }
OP vec v_tally(vec counts, vec a, vec b) {
    return AS_REAL(BY_TYPE(X86(sub_epi32), X86(sub_epi64))(AS_INT(counts), AS_INT(TYPED(cmp)(a, b, _CMP_LE_OQ))));
}
/* For each mask, the places of the 32-bit words that it chooses, one to a byte. */
#define SET_BITS(m) ((0x4332322132212110 >> 4 * ((m) & 15) & 15) + (0x4332322132212110 >> 4 * ((m) >> 4) & 15))
#define PLACE(m, i) \
    (uint64_t)((m) >> i & 1) * BY_TYPE(i, (0x202 * i + 0x100)) << 64 / LANES * (SET_BITS((m) & ((1 << i) - 1)) % LANES)
#define PLACES(m) PLACE(m, 0) | PLACE(m, 1) | PLACE(m, 2) | PLACE(m, 3) | PLACE(m, 4) | PLACE(m, 5) | PLACE(m, 6) | PLACE(m, 7)
#define PLACES_4(m) PLACES(m), PLACES(m + 1), PLACES(m + 2), PLACES(m + 3)
#define PLACES_16(m) PLACES_4(m), PLACES_4(m + 4), PLACES_4(m + 8), PLACES_4(m + 12)
#define PLACES_64(m) PLACES_16(m), PLACES_16(m + 16), PLACES_16(m + 32), PLACES_16(m + 48)
static const uint64_t chosen_places[256] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};
OP vec v_compress(vec a, unsigned mask) {
    ivec places = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(chosen_places + mask)));
    return AS_REAL(_mm256_permutevar8x32_epi32(AS_INT(a), places));
}
OP void v_store_first(real *to, vec a, int count) {
    ivec words = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    TYPED(maskstore)(to, _mm256_cmpgt_epi32(b_splat(count * (8 / LANES)), words), a);
}
#define FOLD(name, op) \
    OP real name(vec a) { \
        a = op(a, TYPED(permute2f128)(a, a, 1)); \
        a = op(a, TYPED(permute)(a, BY_TYPE(0x4e, 5))); \
        return BY_TYPE(_mm256_cvtss_f32(op(a, _mm256_permute_ps(a, 0xb1))), _mm256_cvtsd_f64(a)); \
    }
FOLD(v_least, v_min) FOLD(v_greatest, v_max) FOLD(v_total, v_add)
OP void store_low_bytes(uint8_t *to, ivec a) {
    a = _mm256_shuffle_epi8(a, b_splat(0x0c080400));
    _mm_storel_epi64((__m128i *)to, _mm_unpacklo_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));
}
#define narrow_floats _mm_loadu_ps
#define lane_bytes(from) _mm_loadl_epi64((const __m128i *)(from))
OP __m128i narrow_bytes(const uint8_t *from) { int32_t word; memcpy(&word, from, 4); return _mm_cvtepu8_epi32(_mm_cvtsi32_si128(word)); }
/* Widening each pair of products would halve the speed, so a lane keeps two 16-bit sums, which may wrap. */
#define SHORT_SUMS 1
#define SPAN_GROUPS 8
#define b_dot(sums, rows, query) fenced(_mm256_add_epi16(sums, _mm256_maddubs_epi16(rows, query)))
#define b_widen(sums) _mm256_madd_epi16(sums, _mm256_set1_epi16(1))
OP int32_t b_first_sum(int32_t low, int32_t high) { return (int32_t)((uint16_t)low | (uint32_t)high << 16); }
OP vec v_pool(vec a) {
    a = v_add(a, TYPED(permute)(a, BY_TYPE(0xb1, 5)));
    return v_add(a, TYPED(permute2f128)(a, a, 1));
}
#endif
#define v_store_bytes(to, a) store_low_bytes(to, X86(cvttps_epi32)(a))
#define v_load_floats(from) X86(cvtps_pd)(narrow_floats(from))
#define v_load_bytes(from) BY_TYPE(X86(cvtepi32_ps)(X86(cvtepu8_epi32)(lane_bytes(from))), X86(cvtepi32_pd)(narrow_bytes(from)))
OP ivec b_accumulate(ivec sum, ivec a) { return b_dot(sum, a, X86(set1_epi8)(1)); }
OP vec v_shift_down(vec a) { return AS_REAL(BY_TYPE(X86(srli_epi32), X86(srli_epi64))(AS_INT(a), MANTISSA_BITS)); }
OP vec v_shift_up(vec a) { return AS_REAL(BY_TYPE(X86(slli_epi32), X86(slli_epi64))(AS_INT(a), MANTISSA_BITS)); }
OP vec v_numbers(lane_int first) {
    static const lane_int steps[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    /* Numbers stay below 2^31, so 32-bit sums serve 64-bit lanes too. */
    ivec firsts = BY_TYPE(b_splat(first), X86(srli_epi64)(b_splat((int)first), 32));
    return AS_REAL(X86(add_epi32)(firsts, b_load(steps)));
}

#else /* ------------------------------------------------------------------------ NEON and plain C */
#define VECTOR_BYTES_LOG2 4
#define TILE_QUERIES 4
#define QUERY_CODE_LIMIT 127
#define ROW_BIAS 0
#define EACH(i, count) for (int i = 0; i < (count); i++)
#define count_bits(mask) ((int)(0x4332322132212110 >> 4 * (mask)) & 15)

#ifdef CKNN_NEON
#include <arm_neon.h>
#define TILE_VECTORS 4
typedef BY_TYPE(float32x4_t, float64x2_t) vec;
typedef uint8x16_t ivec;
#define TYPED(name) BY_TYPE(name##_f32, name##_f64)
#define UNSIGNED(name) BY_TYPE(name##_u32, name##_u64)
#define AS_INT BY_TYPE(vreinterpretq_u32_f32, vreinterpretq_u64_f64)
#define AS_REAL BY_TYPE(vreinterpretq_f32_u32, vreinterpretq_f64_u64)
#define v_load TYPED(vld1q)
#define v_store TYPED(vst1q)
#define v_splat TYPED(vdupq_n)
#define v_add TYPED(vaddq)
#define v_sub TYPED(vsubq)
#define v_mul TYPED(vmulq)
#define v_div TYPED(vdivq)
#define v_min TYPED(vminq)
OP vec v_max(vec a, vec b) { return TYPED(vbslq)(TYPED(vcgtq)(a, b), a, b); }
#define v_max_positive TYPED(vmaxq)
#define v_abs TYPED(vabsq)
#define v_sqrt TYPED(vsqrtq)
#define v_least TYPED(vminvq)
#define v_greatest TYPED(vmaxvq)
#define v_total TYPED(vaddvq)
OP vec v_fma(vec a, vec b, vec c) { return TYPED(vfmaq)(c, a, b); }
OP vec v_and(vec a, vec b) { return AS_REAL(UNSIGNED(vandq)(AS_INT(a), AS_INT(b))); }
OP vec v_or(vec a, vec b) { return AS_REAL(UNSIGNED(vorrq)(AS_INT(a), AS_INT(b))); }
OP vec v_xor(vec a, vec b) { return AS_REAL(UNSIGNED(veorq)(AS_INT(a), AS_INT(b))); }
OP vec v_shift_down(vec a) { return AS_REAL(UNSIGNED(vshrq_n)(AS_INT(a), MANTISSA_BITS)); }
OP vec v_shift_up(vec a) { return AS_REAL(UNSIGNED(vshlq_n)(AS_INT(a), MANTISSA_BITS)); }
OP unsigned v_at_most(vec a, vec b) {
    static const BY_TYPE(uint32_t, uint64_t) bits[4] = {1, 2, 4, 8};
    return (unsigned)UNSIGNED(vaddvq)(UNSIGNED(vandq)(TYPED(vcleq)(a, b), UNSIGNED(vld1q)(bits)));
}
OP vec v_tally(vec counts, vec a, vec b) { return v_add(counts, v_and(AS_REAL(TYPED(vcleq)(a, b)), v_splat(1))); }
#define b_min vminq_u8
#define b_max vmaxq_u8
#define b_gap vabdq_u8
OP ivec b_add(ivec a, ivec b) { return vreinterpretq_u8_u32(vaddq_u32(vreinterpretq_u32_u8(a), vreinterpretq_u32_u8(b))); }
OP ivec b_load(const void *from) { return vld1q_u8((const uint8_t *)from); }
OP ivec b_splat(int32_t word) { return vreinterpretq_u8_s32(vdupq_n_s32(word)); }
OP ivec b_dot(ivec sum, ivec rows, ivec query) {
    int8x16_t a = vreinterpretq_s8_u8(rows), b = vreinterpretq_s8_u8(query);
#ifdef __ARM_FEATURE_DOTPROD
    return vreinterpretq_u8_s32(vdotq_s32(vreinterpretq_s32_u8(sum), a, b));
#else
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return vreinterpretq_u8_s32(vpadalq_s16(vreinterpretq_s32_u8(sum), pairs));
#endif
}
OP ivec b_accumulate(ivec sum, ivec a) { return vreinterpretq_u8_u32(vpadalq_u16(vreinterpretq_u32_u8(sum), vpaddlq_u8(a))); }
OP ivec b_largest(ivec a) {
    a = b_max(a, vrev16q_u8(a));
    return vandq_u8(b_max(a, vrev32q_u8(a)), b_splat(255));
}
#define b_to_real(a) BY_TYPE(vcvtq_f32_s32(vreinterpretq_s32_u8(a)), vreinterpretq_f64_u8(a))

#else
#define TILE_VECTORS 2
typedef union { real lane[LANES]; BY_TYPE(uint32_t, uint64_t) bits[LANES]; } vec;
typedef union { uint8_t byte[16]; int8_t code[16]; int32_t word[4]; } ivec;
#define MAP(name, parameters, field, value) OP vec name parameters { vec r; EACH(i, LANES) r.field[i] = value; return r; }
MAP(v_load, (const real *from), lane, from[i])
MAP(v_splat, (real value), lane, value)
MAP(v_add, (vec a, vec b), lane, a.lane[i] + b.lane[i])
MAP(v_sub, (vec a, vec b), lane, a.lane[i] - b.lane[i])
MAP(v_mul, (vec a, vec b), lane, a.lane[i] * b.lane[i])
MAP(v_div, (vec a, vec b), lane, a.lane[i] / b.lane[i])
MAP(v_fma, (vec a, vec b, vec c), lane, a.lane[i] * b.lane[i] + c.lane[i])
MAP(v_min, (vec a, vec b), lane, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i])
MAP(v_max, (vec a, vec b), lane, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i])
#define v_max_positive v_max
MAP(v_tally, (vec counts, vec a, vec b), lane, counts.lane[i] + (a.lane[i] <= b.lane[i]))
MAP(v_abs, (vec a), lane, BY_TYPE(fabsf, fabs)(a.lane[i]))
MAP(v_sqrt, (vec a), lane, BY_TYPE(sqrtf, sqrt)(a.lane[i]))
MAP(v_and, (vec a, vec b), bits, a.bits[i] & b.bits[i])
MAP(v_or, (vec a, vec b), bits, a.bits[i] | b.bits[i])
MAP(v_xor, (vec a, vec b), bits, a.bits[i] ^ b.bits[i])
MAP(v_shift_down, (vec a), bits, a.bits[i] >> MANTISSA_BITS)
MAP(v_shift_up, (vec a), bits, a.bits[i] << MANTISSA_BITS)
MAP(b_to_real, (ivec a), lane, (real)a.word[i])
OP void v_store(real *to, vec a) { memcpy(to, &a, sizeof a); }
OP unsigned v_at_most(vec a, vec b) { unsigned r = 0; EACH(i, LANES) r |= (unsigned)(a.lane[i] <= b.lane[i]) << i; return r; }
OP real v_least(vec a) { real r = a.lane[0]; EACH(i, LANES) r = a.lane[i] < r ? a.lane[i] : r; return r; }
OP real v_greatest(vec a) { real r = a.lane[0]; EACH(i, LANES) r = a.lane[i] > r ? a.lane[i] : r; return r; }
OP real v_total(vec a) { real r = 0; EACH(i, LANES) r += a.lane[i]; return r; }
OP ivec b_load(const void *from) { ivec r; memcpy(&r, from, sizeof r); return r; }
OP ivec b_splat(int32_t word) { ivec r; EACH(i, 4) r.word[i] = word; return r; }
OP ivec b_add(ivec a, ivec b) { EACH(i, 4) a.word[i] += b.word[i]; return a; }
OP ivec b_min(ivec a, ivec b) { EACH(i, 16) a.byte[i] = a.byte[i] < b.byte[i] ? a.byte[i] : b.byte[i]; return a; }
OP ivec b_max(ivec a, ivec b) { EACH(i, 16) a.byte[i] = a.byte[i] > b.byte[i] ? a.byte[i] : b.byte[i]; return a; }
OP ivec b_gap(ivec a, ivec b) { ivec r = b_max(a, b), low = b_min(a, b); EACH(i, 16) r.byte[i] -= low.byte[i]; return r; }
OP ivec b_dot(ivec sum, ivec rows, ivec query) { EACH(i, 16) sum.word[i / 4] += rows.code[i] * query.code[i]; return sum; }
OP ivec b_accumulate(ivec sum, ivec a) { EACH(i, 16) sum.word[i / 4] += a.byte[i]; return sum; }
OP ivec b_largest(ivec a) { ivec r = b_splat(0); EACH(i, 16) if (a.byte[i] > r.word[i / 4]) r.word[i / 4] = a.byte[i]; return r; }
#endif

#define v_min_positive v_min
OP vec v_compress(vec a, unsigned mask) {
    real lanes[LANES], kept[LANES] = {0};
    v_store(lanes, a);
    EACH(i, LANES) kept[count_bits(mask & ((1u << i) - 1))] = lanes[i];
    return v_load(kept);
}
OP void v_store_bytes(uint8_t *to, vec a) { real lanes[LANES]; v_store(lanes, a); EACH(i, LANES) to[i] = (uint8_t)(int)lanes[i]; }
OP vec v_load_floats(const float *from) { real lanes[LANES]; EACH(i, LANES) lanes[i] = from[i]; return v_load(lanes); }
OP vec v_load_bytes(const uint8_t *from) { real lanes[LANES]; EACH(i, LANES) lanes[i] = from[i]; return v_load(lanes); }
OP void v_store_first(real *to, vec a, int count) { real lanes[LANES]; v_store(lanes, a); EACH(i, count) to[i] = lanes[i]; }
OP vec v_numbers(lane_int first) { lane_int r[LANES]; vec v; EACH(i, LANES) r[i] = first + i; memcpy(&v, r, sizeof v); return v; }
#endif

#ifndef SHORT_SUMS
#define SHORT_SUMS 0
#define SPAN_GROUPS (1 << 20)
#define b_first_sum(low, high) ((low) + (high))
#define b_widen(sums) (sums)
#define v_pool(a) (a)
#endif

/* As bits, because MSVC's INFINITY is an overflowing product, which is not always allowed as a constant. */
#define INFINITY_BITS BY_TYPE(0x7f800000, 0x7ff0000000000000)
#define MINUS_INFINITY_BITS BY_TYPE(0xff800000, 0xfff0000000000000)
#define SIXTEEN(a) a, a, a, a, a, a, a, a, a, a, a, a, a, a, a, a
OP vec v_vacancy(intptr_t count) {
    static const union { BY_TYPE(uint32_t, uint64_t) bits[48]; real lane[48]; } edge = {
        {SIXTEEN(MINUS_INFINITY_BITS), SIXTEEN(INFINITY_BITS), SIXTEEN(INFINITY_BITS)}};
    return v_load(edge.lane + 16 - count);
}

#endif
