// The product of two thin matrices, with its sums held in vector registers.
//
// BLAS would spend most of such a product copying its operands.
#pragma once

#include "vectors.h"

// A matrix with any steps between its rows and between its columns.
struct Strided {
  const double* values;
  Index row_step, column_step;
};

// Adds `left` (Rows by depth) times `right` (depth by Width) to `out`.
template <Index Rows, Index Width>
void add_block(Strided left, Index depth, const double* right, Index right_step, double* out,
               Index out_step) {
  constexpr Index vectors = Width / kLanes;
  Doubles sums[Rows][vectors];
#pragma GCC unroll 8
  for (Index i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) sums[i][v] = load(out + i * out_step + v * kLanes);
  }
  for (Index k = 0; k < depth; ++k) {
#pragma GCC unroll 8
    for (Index i = 0; i < Rows; ++i) {
      const double factor = left.values[i * left.row_step + k * left.column_step];
#pragma GCC unroll 8
      for (Index v = 0; v < vectors; ++v) {
        sums[i][v] += factor * load(right + k * right_step + v * kLanes);
      }
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) store(out + i * out_step + v * kLanes, sums[i][v]);
  }
}

// Adds `left` (8 by depth) times `right` (depth by width) to `out`. `width` is a multiple of 8.
inline void add_product(Strided left, Index depth, const double* right, Index right_step,
                        Index width, double* out, Index out_step) {
  Index j = 0;
  // Only AVX-512 has registers for two squares, which then share the loads of `left`.
  if constexpr (kLanes == kLine) {
    for (; j + 2 * kLine <= width; j += 2 * kLine) {
      add_block<kLine, 2 * kLine>(left, depth, right + j, right_step, out + j, out_step);
    }
  }
  for (; j < width; j += kLine) {
    for (Index i = 0; i < kLine; i += kLanes) {
      const Strided rows{left.values + i * left.row_step, left.row_step, left.column_step};
      add_block<kLanes, kLine>(rows, depth, right + j, right_step, out + i * out_step + j,
                               out_step);
    }
  }
}
