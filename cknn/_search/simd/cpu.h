/* Which SIMD levels this CPU and its operating system can run, and how to ask it for memory early. */
#ifndef CKNN_CPU_H
#define CKNN_CPU_H

#if defined(__GNUC__) || defined(__clang__)
/* Without the empty statement, GCC finds that a function of prefetches has no effect, and drops its calls. */
static inline void prefetch(const void *address) { __builtin_prefetch(address); __asm__ volatile(""); }
#elif defined(_M_X64)
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define prefetch(address) ((void)(address))
#endif

#if defined(__x86_64__) || defined(_M_X64)
#ifdef _MSC_VER
#include <intrin.h>
static inline void read_cpuid(unsigned leaf, unsigned *r) { __cpuidex((int *)r, (int)leaf, 0); }
static inline unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>
static inline void read_cpuid(unsigned leaf, unsigned *r) { __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]); }
static inline unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static inline int cpu_has(unsigned leaf7_ebx, unsigned leaf7_ecx, unsigned registers) {
    const unsigned fma_popcnt_osxsave_avx = 1u << 12 | 1u << 23 | 1u << 27 | 1u << 28;
    unsigned r[4];
    read_cpuid(0, r);
    if (r[0] < 7) return 0;
    read_cpuid(1, r);
    if (~r[2] & fma_popcnt_osxsave_avx || ~saved_registers() & registers) return 0;
    read_cpuid(7, r);
    return !(~r[1] & leaf7_ebx) && !(~r[2] & leaf7_ecx);
}
#define BMI1_AVX2_BMI2 (1u << 3 | 1u << 5 | 1u << 8)
#define AVX512_F_DQ_CD_BW_VL (1u << 16 | 1u << 17 | 1u << 28 | 1u << 30 | 1u << 31)
#define AVX512_VNNI (1u << 11)
#define cpu_runs_avx2() cpu_has(BMI1_AVX2_BMI2, 0, 0x06)
#define cpu_runs_avx512() cpu_has(BMI1_AVX2_BMI2 | AVX512_F_DQ_CD_BW_VL, AVX512_VNNI, 0xe6)
#else
#define cpu_runs_avx2() 0
#define cpu_runs_avx512() 0
#endif

/* The bits of a thread's floating-point mode that flush subnormals to zero or change the rounding. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#define NONSTANDARD_FLOAT_MODE 0xe040
#define get_float_mode _mm_getcsr
#define set_float_mode _mm_setcsr
#elif defined(__aarch64__)
#define NONSTANDARD_FLOAT_MODE 0x1c00000
static inline unsigned get_float_mode(void) { unsigned long long mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return (unsigned)mode; }
static inline void set_float_mode(unsigned long long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define NONSTANDARD_FLOAT_MODE 0
#define get_float_mode() 0
#define set_float_mode(mode) ((void)(mode))
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define cpu_runs_neon() 1
#else
#define cpu_runs_neon() 0
#endif

/* Elsewhere the dot product is either in every build, as on macOS, or in none. */
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#define cpu_runs_neon_dot() (getauxval(AT_HWCAP) >> 20 & 1) /* HWCAP_ASIMDDP, which old headers lack */
#else
#define cpu_runs_neon_dot() 0
#endif

#endif
