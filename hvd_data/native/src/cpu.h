// Choosing vector code at run time. It gives the same bytes as the portable code.
#pragma once

#include <atomic>

#if defined(__x86_64__) && !defined(HVD_PORTABLE)
#include <immintrin.h>
#define HVD_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define HVD_AVX512 __attribute__((target("avx2,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl")))
#endif

namespace hvd {

inline bool cpu_has_avx2() {
#ifdef HVD_AVX2
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

inline bool cpu_has_avx512() {
#ifdef HVD_AVX512
  return cpu_has_avx2() && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
#else
  return false;
#endif
}

inline std::atomic<bool> use_avx2{cpu_has_avx2()}, use_avx512{cpu_has_avx512()};

// For comparing the instruction sets.
inline void limit_vectors(int bits) {
  use_avx2 = bits >= 256 && cpu_has_avx2();
  use_avx512 = bits >= 512 && cpu_has_avx512();
}

#ifdef HVD_AVX2
template <class Work>
HVD_AVX2 __attribute__((flatten)) void compiled_for_avx2(Work work) {
  work();
}

template <class Work>
HVD_AVX512 __attribute__((flatten)) void compiled_for_avx512(Work work) {
  work();
}

HVD_AVX2 inline __m256i load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
HVD_AVX2 inline __m128i load16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
HVD_AVX2 inline __m256i load_lanes(const void* low, const void* high) {
  return _mm256_inserti128_si256(_mm256_castsi128_si256(load16(low)), load16(high), 1);
}
HVD_AVX2 inline void store32(void* to, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), value);
}
// The second operand of madd for `first * a + second * b` over interleaved a and b.
HVD_AVX2 inline __m256i factors(int first, int second) {
  return _mm256_unpacklo_epi16(_mm256_set1_epi16(static_cast<short>(first)),
                               _mm256_set1_epi16(static_cast<short>(second)));
}
#endif

// Runs plain loops, which the compiler vectorises once for each instruction set.
template <class Work>
void vectorised(Work work) {
#ifdef HVD_AVX2
  if (use_avx2) return compiled_for_avx2(work);
#endif
  work();
}

// For loops of much arithmetic. Those that mostly move bytes gain nothing from AVX-512.
template <class Work>
void widely_vectorised(Work work) {
#ifdef HVD_AVX512
  if (use_avx512) return compiled_for_avx512(work);
#endif
  vectorised(work);
}

}  // namespace hvd

// Before a loop whose output overlaps its input at most element for element.
#ifdef __clang__
#define HVD_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define HVD_INDEPENDENT _Pragma("GCC ivdep")
#endif
