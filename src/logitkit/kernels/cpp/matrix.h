// The design matrix as Python describes it, and typed views of its two parts.
#pragma once

#include "vectors.h"

// A column of ones, then `columns` dense ones less their `centre`, then sparse ones in compressed
// rows: `width` in all. `_Description` in calls.py has the same fields.
struct Matrix {
  Index rows, columns, width;
  Index dense_bytes;            // of one number
  Index row_step, column_step;  // in numbers; one of them is 1
  const void* dense;
  const Index* picks;  // which columns of a column-major array are used; null for all
  const double* centre;
  const void* starts;  // null if each row has `row_entries`
  const void* indices;
  const void* values;  // null if all are one
  Index row_entries, index_bytes, value_bytes;

  Index split() const { return 1 + columns; }
  bool is_column_major() const { return column_step != 1; }
  Index column_start(Index j) const { return (picks == nullptr ? j : picks[j]) * column_step; }
};

// Consecutive rows.
struct Run {
  Index first, count;
};

template <class Task>
void for_each_run(Index rows, Index length, Task task) {
  for (Index first = 0; first < rows; first += length) task(Run{first, min(length, rows - first)});
}

// Calls `task` with a typed pointer to the first dense value of this row, if there are any.
template <class Task>
void with_dense(const Matrix& X, Index row, Task task) {
  if (X.columns == 0) return;
  if (X.dense_bytes == 4) return task(static_cast<const float*>(X.dense) + row * X.row_step);
  task(static_cast<const double*>(X.dense) + row * X.row_step);
}

// Stands for an array of ones.
struct Ones {
  double operator[](Index /*at*/) const { return 1; }
  Ones operator+(Index /*at*/) const { return {}; }
};

inline Doubles load(Ones /*source*/) { return Doubles{} + 1; }

template <class Position, class Values>
struct Sparse {
  const Position* starts;
  const Position* indices;
  Values values;
  Index row_entries;

  Index start(Index row) const { return starts == nullptr ? row * row_entries : starts[row]; }
};

template <class Position, class Task>
void with_sparse_of(const Matrix& X, Task task) {
  const auto call = [&](auto values) {
    task(Sparse<Position, decltype(values)>{static_cast<const Position*>(X.starts),
                                            static_cast<const Position*>(X.indices), values,
                                            X.row_entries});
  };
  if (X.values == nullptr) return call(Ones{});
  if (X.value_bytes == 4) return call(static_cast<const float*>(X.values));
  call(static_cast<const double*>(X.values));
}

// Calls `task` with a typed view of the sparse columns, if there are any.
template <class Task>
void with_sparse(const Matrix& X, Task task) {
  if (X.width == X.split()) return;
  if (X.index_bytes == 4) return with_sparse_of<int32_t>(X, task);
  with_sparse_of<int64_t>(X, task);
}

// Copies `width` centred dense columns from `column` on, for a run of rows, into a matrix that has
// these steps between its rows and between its columns. Each row is multiplied by its factor.
template <class T, class Factors = Ones>
void copy_centred(const Matrix& X, Run run, Index column, Index width, T* out, Index row_step,
                  Index column_step, Factors factors = {}) {
  with_dense(X, run.first, [=, &X](const auto* first) {
    const double* centres = X.centre + column;
    if (X.is_column_major()) {
      for (Index j = 0; j < width; ++j) {
        const auto* source = first + X.column_start(column + j);
        T* target = out + j * column_step;
        const double centre = centres[j];
        Index i = 0;
        for (; row_step == 1 && i + kLanes <= run.count; i += kLanes) {
          store(target + i, (load(source + i) - centre) * load(factors + i));
        }
        for (; i < run.count; ++i)
          target[i * row_step] = static_cast<T>((source[i] - centre) * factors[i]);
      }
      return;
    }
    for (Index i = 0, step = X.row_step; i < run.count; ++i) {
      const auto* source = first + i * step + column;
      T* target = out + i * row_step;
      const double factor = factors[i];
      Index j = 0;
      for (; column_step == 1 && j + kLanes <= width; j += kLanes) {
        store(target + j, (load(source + j) - load(centres + j)) * factor);
      }
      for (; j < width; ++j)
        target[j * column_step] = static_cast<T>((source[j] - centres[j]) * factor);
    }
  });
}

// Asks for part of a rectangle of dense values: share `turn` out of `turns`. Spread through the
// arithmetic on one rectangle, these calls bring the next without making the processor wait.
inline void prefetch_share(const Matrix& X, Run run, Index column, Index width, Index turn,
                           Index turns) {
  const bool by_column = X.is_column_major();
  const Index lines = by_column ? width : run.count;
  const Index length = (by_column ? run.count : width) * X.dense_bytes;
  if (lines <= 0 || length <= 0) return;
  const Index share = (lines * length / turns + kLineBytes) / kLineBytes * kLineBytes;
  Index line = turn * share / length, at = turn * share % length;
  for (Index left = share; left > 0 && line < lines; ++line, at = 0) {
    const Index start = by_column ? X.column_start(column + line) + run.first
                                  : (run.first + line) * X.row_step + column;
    const Index stop = min(length, at + left);
    prefetch(X.dense, start * X.dense_bytes + at, start * X.dense_bytes + stop);
    left -= stop - at;
  }
}
