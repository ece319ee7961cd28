// Loops over the rows of the sparse columns.
#pragma once

#include "matrix.h"

// One row's entries. A short row is quickest in the plainest loop.
template <class View, bool IsLong>
struct SparseRow {
  const View& sparse;
  Index start, stop;

  // Calls `task` with each entry's column and value.
  template <class Task>
  void for_each(Task task) const {
#pragma GCC unroll 1
    for (Index a = start; a < stop; ++a) task(sparse.indices[a], double{sparse.values[a]});
  }

  double times(const double* coef) const {
    double even = 0, odd = 0;
    SparseRow rest = *this;
    for (Index& a = rest.start; IsLong && a + 1 < stop; a += 2) {
      even += sparse.values[a] * coef[sparse.indices[a]];
      odd += sparse.values[a + 1] * coef[sparse.indices[a + 1]];
    }
    rest.for_each([&](Index j, double value) { even += value * coef[j]; });
    return IsLong ? even + odd : even;
  }

  void add_to(double* out, double factor) const {
    for_each([=](Index j, double value) { out[j] += value * factor; });
  }
};

template <class T>
void prefetch_ahead(const T* entries, Index start, Index stop) {
  constexpr Index ahead = 512, bytes = sizeof(T);
  prefetch(entries, (start + ahead) * bytes, (stop + ahead) * bytes);
}

inline void prefetch_ahead(Ones /*entries*/, Index /*start*/, Index /*stop*/) {}

// As a function of its own, with all of `task` inlined, the loop keeps its variables in registers.
template <bool IsLong, class View, class Task>
[[gnu::noinline, gnu::flatten]] void visit_rows(const View sparse, Run run, const Task task) {
  for (Index i = 0, start = sparse.start(run.first); i < run.count; ++i) {
    const Index stop = sparse.start(run.first + i + 1);
    // The processor's own prefetching does not keep up beside so many scattered reads.
    if constexpr (IsLong) {
      prefetch_ahead(sparse.indices, start, stop);
      prefetch_ahead(sparse.values, start, stop);
    }
    task(i, SparseRow<View, IsLong>{sparse, start, stop});
    start = stop;
  }
}

// Calls `task` with each row's place in the run, and the row.
template <class Task>
void for_each_sparse_row(const Matrix& X, Run run, Task task) {
  with_sparse(X, [&](const auto& sparse) {
    const Index entries = sparse.start(run.first + run.count) - sparse.start(run.first);
    if (entries > 16 * run.count) return visit_rows<true>(sparse, run, task);
    visit_rows<false>(sparse, run, task);
  });
}
