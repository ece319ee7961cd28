// The product of two thin matrices, with its sums held in vector registers.
//
// BLAS would spend most of such a product copying its operands.
#pragma once

#include "vectors.h"

// A matrix with any steps between its rows and between its columns.
template <class T>
struct Strided {
  const T* values;
  Index row_step, column_step;
};

// Adds `left` (Rows by depth) times `right` (depth by `Lines` cache lines) to `out`.
template <Index Rows, Index Lines, class T>
[[gnu::always_inline]] inline void add_block(Strided<T> left, Index depth, const T* right,
                                             Index right_step, T* out, Index out_step) {
  constexpr Index lanes = kVectorBytes / sizeof(T), vectors = Lines * kLineBytes / kVectorBytes;
  // Sums that start from zero gather less rounding than one long sum would.
  Widest<T> sums[Rows][vectors] = {};
#pragma GCC unroll 2
  for (Index k = 0; k < depth; ++k) {
#pragma GCC unroll 8
    for (Index i = 0; i < Rows; ++i) {
      const T factor = left.values[i * left.row_step + k * left.column_step];
#pragma GCC unroll 8
      for (Index v = 0; v < vectors; ++v) {
        sums[i][v] += factor * read_as<Widest<T>>(right + k * right_step + v * lanes);
      }
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      T* target = out + i * out_step + v * lanes;
      store(target, read_as<Widest<T>>(target) + sums[i][v]);
    }
  }
}

// Adds `left` (8 by depth) times `right` (depth by width) to `out`. `width` fills whole cache
// lines.
template <class T>
void add_product(const Strided<T>& left, Index depth, const T* right, Index right_step, Index width,
                 T* out, Index out_step) {
  constexpr Index line = kLineBytes / sizeof(T);
  Index j = 0;
  // Only AVX-512 has registers for two lines, which then share the loads of `left`.
  if constexpr (kLanes == kLine) {
    for (; j + 2 * line <= width; j += 2 * line) {
      add_block<kLine, 2>(left, depth, right + j, right_step, out + j, out_step);
    }
  }
  for (; j < width; j += line) {
    for (Index i = 0; i < kLine; i += kLanes) {
      const Strided<T> rows{left.values + i * left.row_step, left.row_step, left.column_step};
      add_block<kLanes, 1>(rows, depth, right + j, right_step, out + i * out_step + j, out_step);
    }
  }
}
