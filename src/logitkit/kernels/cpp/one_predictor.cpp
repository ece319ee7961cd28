// Passes over the rows for one linear predictor: X b, X' r, and the binary log loss.
//
// Rows are taken a run at a time, so that they are still in cache for their second use. Dense
// rows or columns are taken four at a time, so that they share their loads and stores.
#include "gram.h"
#include "losses.h"
#include "sparse_rows.h"

namespace {

constexpr Index kLongestRun = 1024;

Index choose_run(const Matrix& X) {
  // Columns stream well only in long runs. Rows should fit the first-level cache.
  if (X.is_column_major()) return kLongestRun;
  Index entries = X.columns;
  with_sparse(X, [&](const auto& sparse) {
    entries += (sparse.start(X.rows) - sparse.start(0)) / max<Index>(X.rows, 1);
  });
  return min<Index>(max<Index>(4096 / max<Index>(entries, 1) / 8 * 8, 8), 256);
}

// A few rows or columns of the dense part. Rows share `centres`; a column has its own `centre`.
template <class T, Index Count, bool AreRows>
struct Lines {
  const T* starts[Count];
  double centre[Count];
  const double* centres;
  Index length;

  double at(Index k, Index j) const { return starts[k][j] - (AreRows ? centres[j] : centre[k]); }

  Doubles from(Index k, Index j) const {
    return AreRows ? load(starts[k] + j) - load(centres + j) : load(starts[k] + j) - centre[k];
  }

  // Adds each line's product with `vector` to its place in `out`.
  void add_dots(const double* vector, double* out) const {
    Doubles lanes[Count] = {};
    Index j = 0;
    for (; j + kLanes <= length; j += kLanes) {
#pragma GCC unroll 4
      for (Index k = 0; k < Count; ++k) lanes[k] += from(k, j) * load(vector + j);
    }
    double totals[Count];
#pragma GCC unroll 4
    for (Index k = 0; k < Count; ++k) totals[k] = sum_lanes(lanes[k]);
    for (; j < length; ++j) {
#pragma GCC unroll 4
      for (Index k = 0; k < Count; ++k) totals[k] += at(k, j) * vector[j];
    }
    for (Index k = 0; k < Count; ++k) out[k] += totals[k];
  }

  // Adds each line times its factor to `out`.
  void add_multiples(const double* factors, double* __restrict out) const {
    Index j = 0;
    for (; j + kLanes <= length; j += kLanes) {
      Doubles total = load(out + j);
#pragma GCC unroll 4
      for (Index k = 0; k < Count; ++k) total += from(k, j) * factors[k];
      store(out + j, total);
    }
    for (; j < length; ++j) {
#pragma GCC unroll 4
      for (Index k = 0; k < Count; ++k) out[j] += at(k, j) * factors[k];
    }
  }
};

template <Index Count, class T>
auto rows_from(const Matrix& X, const T* first) {
  Lines<T, Count, true> rows{{}, {}, X.centre, X.columns};
  for (Index k = 0; k < Count; ++k) rows.starts[k] = first + k * X.row_step;
  return rows;
}

template <Index Count, class T>
auto columns_at(const Matrix& X, const T* top, Index length, const Index* chosen) {
  Lines<T, Count, false> columns{{}, {}, nullptr, length};
  for (Index k = 0; k < Count; ++k) {
    columns.starts[k] = top + X.column_start(chosen[k]);
    columns.centre[k] = X.centre[chosen[k]];
  }
  return columns;
}

// Writes the part of X b that comes from the ones and the dense columns.
void multiply_dense(const Matrix& X, Run run, const double* coef, double* eta) {
  fill(eta, run.count, coef[0]);
  with_dense(X, run.first, [&, slopes = coef + 1](const auto* x) {
    Index k = 0;
    if (X.is_column_major()) {
      // Most of a lasso's coefficients are zero, and their columns need not be read.
      Index chosen[4];
      double factors[4];
      for (Index j = 0; j < X.columns; ++j) {
        chosen[k] = j;
        factors[k] = slopes[j];
        if (slopes[j] == 0 || ++k < 4) continue;
        columns_at<4>(X, x, run.count, chosen).add_multiples(factors, eta);
        k = 0;
      }
      while (--k >= 0) columns_at<1>(X, x, run.count, chosen + k).add_multiples(factors + k, eta);
      return;
    }
    for (; k + 4 <= run.count; k += 4)
      rows_from<4>(X, x + k * X.row_step).add_dots(slopes, eta + k);
    for (; k < run.count; ++k) rows_from<1>(X, x + k * X.row_step).add_dots(slopes, eta + k);
  });
}

// Adds the part of X' r that belongs to the ones and the dense columns.
void add_dense_sums(const Matrix& X, Run run, const double* residual, double* out) {
  out[0] += sum(residual, run.count);
  with_dense(X, run.first, [&, sums = out + 1](const auto* x) {
    Index k = 0;
    if (X.is_column_major()) {
      for (; k + 4 <= X.columns; k += 4) {
        const Index chosen[] = {k, k + 1, k + 2, k + 3};
        columns_at<4>(X, x, run.count, chosen).add_dots(residual, sums + k);
      }
      for (; k < X.columns; ++k) columns_at<1>(X, x, run.count, &k).add_dots(residual, sums + k);
      return;
    }
    const Index step = X.row_step, bytes = step * X.dense_bytes;
    for (; k + 4 <= run.count; k += 4) {
      // This run is in cache by now, so the memory bus is free to fetch the next.
      if (step == X.columns) prefetch(x, (run.count + k) * bytes, (run.count + k + 4) * bytes);
      rows_from<4>(X, x + k * step).add_multiples(residual + k, sums);
    }
    for (; k < run.count; ++k) rows_from<1>(X, x + k * step).add_multiples(residual + k, sums);
  });
}

// Whether the sparse columns have any part in X b. In a null model they have none.
bool uses_sparse(const Matrix& X, const double* coef) {
  for (Index j = X.split(); j < X.width; ++j) {
    if (coef[j] != 0) return true;
  }
  return false;
}

void multiply_run(const Matrix& X, Run run, const double* coef, bool is_sparse, double* eta) {
  multiply_dense(X, run, coef, eta);
  if (!is_sparse) return;
  const double* slopes = coef + X.split();
  for_each_sparse_row(X, run, [=](Index i, auto row) { eta[i] += row.times(slopes); });
}

void add_run_sums(const Matrix& X, Run run, const double* residual, double* out) {
  add_dense_sums(X, run, residual, out);
  double* sums = out + X.split();
  for_each_sparse_row(X, run, [=](Index i, auto row) { row.add_to(sums, residual[i]); });
}

}  // namespace

EXPORT bool matvec(const Matrix& X, const double* coef, double* out) {
  const bool sparse = uses_sparse(X, coef);
  for_each_run(X.rows, choose_run(X),
               [&](Run run) { multiply_run(X, run, coef, sparse, out + run.first); });
  return true;
}

EXPORT bool rmatvec(const Matrix& X, const double* residual, double* out) {
  for_each_run(X.rows, choose_run(X),
               [&](Run run) { add_run_sums(X, run, residual + run.first, out); });
  return true;
}

// Adds X' diag(weight) X vector to `out`.
EXPORT bool gram_product(const Matrix& X, const double* weight, const double* vector, double* out) {
  alignas(kLineBytes) double room[kLongestRun];
  const bool sparse = uses_sparse(X, vector);
  const double* slopes = vector + X.split();
  double *eta = room, *sums = out + X.split();
  for_each_run(X.rows, choose_run(X), [&](Run run) {
    const double* own = weight + run.first;
    multiply_dense(X, run, vector, eta);
    if (X.split() == X.width) multiply(eta, own, run.count);
    // A sparse row is best added at once, while the processor still knows its length.
    for_each_sparse_row(X, run, [=](Index i, auto row) {
      row.add_to(sums, eta[i] = (eta[i] + (sparse ? row.times(slopes) : 0)) * own[i]);
    });
    add_dense_sums(X, run, eta, out);
  });
  return true;
}

// Adds the gradient and then the value to `out`. Unless they are null, it also writes each row's
// `curvature` and the `hessian`, which starts as zeros.
EXPORT bool binary_loss(const Matrix& X, const int32_t* labels, const double* weight,
                        const double* offset, const double* coef, double* out, double* curvature,
                        double* hessian) {
  Gram<double> gram(X, hessian);
  if (!gram.has_memory()) return false;
  alignas(kLineBytes) double eta[kLongestRun], loss[kLongestRun], unkept[kLongestRun];
  const bool sparse = uses_sparse(X, coef);
  for_each_run(X.rows, choose_run(X), [&](Run run) {
    double* variance = curvature == nullptr ? unkept : curvature + run.first;
    multiply_run(X, run, coef, sparse, eta);
    if (offset != nullptr) add(eta, offset + run.first, run.count);
    binary_terms(labels + run.first, run.count, eta, loss, variance);
    if (weight != nullptr) {
      multiply(eta, weight + run.first, run.count);
      multiply(loss, weight + run.first, run.count);
      multiply(variance, weight + run.first, run.count);
    }
    out[X.width] += sum(loss, run.count);
    add_run_sums(X, run, eta, out);
    if (hessian != nullptr) gram.add(run, variance);
  });
  if (hessian != nullptr) gram.finish();
  return true;
}
