// Vector types as wide as the instructions that this file is compiled for, and scratch memory.
//
// The compiler may vectorise a loop whose elements are independent, but not a sum, whose order it
// would change. So sums are written with these types, and their bits do not depend on addresses.
#pragma once

// Only C's headers are used, so that no C++ runtime has to be built or shipped.
#include <stdint.h>
#include <stdlib.h>

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

using Index = int64_t;

#ifdef __AVX512F__
constexpr Index kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr Index kVectorBytes = 32;
#else
constexpr Index kVectorBytes = 16;
#endif
constexpr Index kLanes = kVectorBytes / 8;
constexpr Index kLineBytes = 64;
// The doubles in a cache line. Padded arrays have a multiple of this many.
constexpr Index kLine = kLineBytes / 8;

template <class T, Index Count>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};
using Doubles = VectorOf<double, kLanes>::Type;
template <class T>
using Widest = typename VectorOf<T, kVectorBytes / sizeof(T)>::Type;
using Singles = Widest<float>;

template <class To>
To read_as(const void* source) {
  To value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

// Unlike a copy of bytes, this store cannot change an integer or a pointer, so those stay loaded.
template <class T, class Vector>
void store(T* target, Vector value) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(target) = value;
}

inline void store(float* target, Doubles value) {
  typedef float Half __attribute__((vector_size(kVectorBytes / 2), aligned(4)));
  *reinterpret_cast<Half*>(target) = __builtin_convertvector(value, Half);
}

inline Doubles load(const double* source) { return read_as<Doubles>(source); }

inline Doubles load(const float* source) {
  Doubles value{};
  for (Index k = 0; k < kLanes; ++k) value[k] = source[k];
  return value;
}

template <class Vector>
double sum_lanes(Vector value) {
  constexpr Index count = sizeof value / sizeof value[0];
  if constexpr (count == 2) {
    return value[0] + value[1];
  } else {
    using Half = typename VectorOf<decltype(+value[0]), count / 2>::Type;
    struct Halves {
      Half low, high;
    };
    const auto halves = read_as<Halves>(&value);
    return sum_lanes(halves.low + halves.high);
  }
}

template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

constexpr Index padded(Index count, Index unit = kLine) { return (count + unit - 1) / unit * unit; }

// Room for `count` values in an odd number of cache lines. Rows so far apart use the whole cache.
template <class T>
constexpr Index odd_lines(Index count) {
  constexpr Index line = kLineBytes / sizeof(T);
  return padded(count, line) / (2 * line) * (2 * line) + line;
}

inline double sum(const double* values, Index count) {
  Doubles lanes{};
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) lanes += load(values + i);
  double total = sum_lanes(lanes);
  for (; i < count; ++i) total += values[i];
  return total;
}

template <class T>
void fill(T* target, Index count, double value) {
  for (Index i = 0; i < count; ++i) target[i] = static_cast<T>(value);
}

inline void add(double* __restrict target, const double* terms, Index count) {
  for (Index i = 0; i < count; ++i) target[i] += terms[i];
}

inline void multiply(double* __restrict target, const double* factors, Index count) {
  for (Index i = 0; i < count; ++i) target[i] *= factors[i];
}

// Asks for the memory from `begin` to `end` bytes past `base`, which may lie outside its array.
inline void prefetch(const void* base, Index begin, Index end) {
  const auto address = reinterpret_cast<uintptr_t>(base);
  for (Index at = begin; at < end; at += kLineBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer itself must not leave its array
    __builtin_prefetch(reinterpret_cast<const void*>(address + at), 0, 2);
    __asm__ volatile("");  // or GCC drops calls to a function that only prefetches
  }
}

// Zeros that start on a cache line. Null if memory has run out.
template <class T = double>
class Scratch {
 public:
  explicit Scratch(Index count) : memory_(calloc(count * sizeof(T) + kLineBytes, 1)) {
    if (memory_ == nullptr) return;
    const auto gap = -reinterpret_cast<uintptr_t>(memory_) % kLineBytes;
    values_ = reinterpret_cast<T*>(static_cast<char*>(memory_) + gap);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { free(memory_); }
  operator T*() const { return values_; }  // NOLINT(misc-explicit-constructor): used as an array

 private:
  void* memory_;
  T* values_ = nullptr;
};
