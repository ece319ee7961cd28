// The Gram matrix X' W X, summed over runs of rows.
#pragma once

#include "blocks.h"
#include "matrix.h"

// Adds runs of rows to one triangle of `out`, which starts as zeros, and then completes it.
// The dense columns are multiplied in the precision of `T`.
template <class T>
class Gram {
 public:
  Gram(const Matrix& X, double* out)
      : X_(X),
        out_(out),
        step_(odd_lines<T>(X.split())),
        tile_rows_(X.columns < 64 ? kMostRows / 2 : kMostRows),
        tile_(out == nullptr ? 0 : tile_rows_ * step_),
        dense_(out == nullptr ? 0 : step_ * step_) {}

  bool has_memory() const { return tile_ != nullptr && dense_ != nullptr; }

  // `weight` has a value for each row of the run.
  void add(Run run, const double* weight) {
    for_each_run(run.count, tile_rows_, [&](Run part) {
      const Run rows{run.first + part.first, part.count};
      double roots[kMostRows];
      for (Index i = 0; i < rows.count; ++i) roots[i] = __builtin_sqrt(weight[part.first + i]);
      copy_centred(X_, rows, 0, X_.columns, +tile_, step_, 1, +roots);
      for (Index i = 0; i < rows.count; ++i)
        tile_[i * step_ + X_.columns] = static_cast<T>(roots[i]);
      with_sparse(X_, [&](const auto& sparse) { add_sparse(sparse, rows); });
      add_dense(rows);
    });
  }

  void finish() {
    const Index split = X_.split(), width = X_.width;
    // In squares, so that both triangles are read a cache line at a time.
    for (Index top = 0; top < width; top += kLine) {
      for (Index j = top; j < width; ++j) {
        for (Index i = top; i < min(top + kLine, j + 1); ++i) {
          double &upper = out_[i * width + j], &lower = out_[j * width + i];
          if (j < split) {
            // A tile has its ones last, so that its other columns start on a cache line.
            const Index last = X_.columns;
            lower = i > 0 ? dense_[(i - 1) * step_ + j - 1]
                          : dense_[(j > 0 ? j - 1 : last) * step_ + last];
          }
          upper = lower;
        }
      }
    }
  }

 private:
  // So many columns of a tile stay in the second-level cache while the others pass by.
  static constexpr Index kBand = 256;
  static constexpr Index kMostRows = 128;

  // The upper triangle, for the ones and the dense columns.
  void add_dense(Run rows) {
    constexpr Index line = kLineBytes / sizeof(T);
    const Index width = padded(X_.split(), line);
    const Run next{rows.first + rows.count, rows.count};
    for (Index band = 0; band < width; band += kBand) {
      const Index stop = min(band + kBand, width);
      for (Index i = 0; i < stop; i += kLine) {
        if (stop == width) prefetch_share(X_, next, 0, X_.columns, i / kLine, width / kLine);
        const Index j = max(i / line * line, band);
        add_product<T>({tile_ + i, 1, step_}, rows.count, tile_ + j, step_, stop - j,
                       dense_ + i * step_ + j, step_);
      }
    }
  }

  // The lower triangle's rows for the sparse columns, whose indices ascend in each row.
  template <class View>
  void add_sparse(const View& sparse, Run rows) {
    const Index split = X_.split();
    for (Index i = 0; i < rows.count; ++i) {
      const Index start = sparse.start(rows.first + i), stop = sparse.start(rows.first + i + 1);
      const T* dense = tile_ + i * step_;
      const double root = dense[split - 1];
      for (Index a = start; a < stop; ++a) {
        double* __restrict line = out_ + (split + sparse.indices[a]) * X_.width;
        const double half = sparse.values[a] * root, scaled = half * root;
        line[0] += scaled;
        for (Index j = 1; j < split; ++j) line[j] += half * dense[j - 1];
        for (Index b = start; b <= a; ++b) {
          line[split + sparse.indices[b]] += scaled * sparse.values[b];
        }
      }
    }
  }

  const Matrix& X_;
  double* out_;
  Index step_, tile_rows_;
  Scratch<T> tile_, dense_;
};
