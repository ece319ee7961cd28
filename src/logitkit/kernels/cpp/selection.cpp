// Passes over the sparse entries alone: a check of their layout, and copies of some columns.
#include "matrix.h"

namespace {

template <class T>
void write(void* array, Index at, T value) {
  static_cast<T*>(array)[at] = value;
}

}  // namespace

// Writes how many entries of each row are in the columns whose `place` is not negative.
EXPORT bool count_selected(const Matrix& X, const int32_t* place, Index* counts) {
  with_sparse(X, [&](const auto sparse) {
    for (Index i = 0; i < X.rows; ++i) {
      Index count = 0;
      for (Index a = sparse.start(i), stop = sparse.start(i + 1); a < stop; ++a) {
        count += place[sparse.indices[a]] >= 0;
      }
      counts[i] = count;
    }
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
