// Passes over the sparse entries alone: a check of their layout, and copies of some columns.
#include "sparse_rows.h"

namespace {

template <class T>
void write(void* array, Index at, T value) {
  static_cast<T*>(array)[at] = value;
}

}  // namespace

// Sets `is_canonical` if every row's indices ascend and lie among the sparse columns. The rows
// must be known to lie in order among the entries.
EXPORT bool check_indices(const Matrix& X, bool* is_canonical) {
  with_sparse(X, [&](const auto sparse) {
    const Index first = sparse.start(0), last = sparse.start(X.rows), width = X.width - X.split();
    // Falls are counted in one long loop, and then those between rows are taken off.
    Index falls = 0, outside = 0;
    for (Index a = first + 1; a < last; ++a) falls += sparse.indices[a] <= sparse.indices[a - 1];
    for (Index i = 0; i < X.rows; ++i) {
      const Index start = sparse.start(i), stop = sparse.start(i + 1);
      if (start == stop) continue;
      outside += sparse.indices[start] < 0 || sparse.indices[stop - 1] >= width;
      falls -= start > first && sparse.indices[start] <= sparse.indices[start - 1];
    }
    *is_canonical = falls == 0 && outside == 0;
  });
  return true;
}

// Writes how many entries of each row are in the columns whose `place` is not negative.
EXPORT bool count_selected(const Matrix& X, const int32_t* place, Index* counts) {
  for_each_sparse_row(X, {0, X.rows}, [=](Index i, auto row) {
    Index count = 0;
    row.for_each([&](Index j, double /*value*/) { count += place[j] >= 0; });
    counts[i] = count;
  });
  return true;
}

// Writes those `count` entries, each with its column's place, in the types that X has.
EXPORT bool copy_selected(const Matrix& X, const int32_t* place, Index count, void* indices,
                          void* values) {
  with_sparse(X, [&](const auto sparse) {
    // Every entry is written and the unwanted are overwritten: a branch would be mispredicted.
    for (Index a = sparse.start(0), to = 0; to < count; ++a) {
      auto column = sparse.indices[a];
      column = place[column];
      write(indices, to, column);
      write(values, to, sparse.values[a]);
      to += column >= 0;
    }
  });
  return true;
}
