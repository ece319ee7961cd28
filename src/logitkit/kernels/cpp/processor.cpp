// Which vector instructions this processor and its operating system support.
#include "vectors.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

// 0 for the baseline, 1 for AVX2 with FMA, and 2 for AVX-512 (F, DQ and VL) as well.
EXPORT int instruction_level() {
#ifdef __x86_64__
  const auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (__get_cpuid(1, &a, &b, &c, &d) == 0 || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 0;
  // The registers that the operating system saves when it switches threads.
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  const unsigned saved = a;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0 || !has(saved, 0x6) || !has(b, bit_AVX2)) {
    return 0;
  }
  return has(saved, 0xe6) && has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL) ? 2 : 1;
#else
  return 0;
#endif
}
