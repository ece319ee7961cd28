// Products in which X appears twice: X' W X, its diagonal, and x' V x for each row x.
#include "gram.h"
#include "sparse_rows.h"

namespace {

template <class T>
double sum_weighted_squares(const T* values, double centre, const double* weight, Index count) {
  Doubles lanes{};
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Doubles centred = load(values + i) - centre;
    lanes += centred * centred * load(weight + i);
  }
  double total = sum_lanes(lanes);
  for (; i < count; ++i) total += (values[i] - centre) * (values[i] - centre) * weight[i];
  return total;
}

// Adds the terms of x' V x that involve a sparse column. `tile` has a column for each row.
template <class View>
void add_sparse_forms(const Matrix& X, const View& sparse, Run run, const double* tile, Index step,
                      const double* V, double* out) {
  const Index split = X.split();
  for (Index i = 0; i < run.count; ++i) {
    const Index start = sparse.start(run.first + i), stop = sparse.start(run.first + i + 1);
    double form = 0;
    for (Index a = start; a < stop; ++a) {
      const double* line = V + (split + sparse.indices[a]) * X.width;
      double earlier = 0;
      for (Index j = 0; j < split; ++j) earlier += line[j] * tile[j * step + i];
      for (Index b = start; b < a; ++b) {
        earlier += line[split + sparse.indices[b]] * sparse.values[b];
      }
      form += sparse.values[a] * (2 * earlier + line[split + sparse.indices[a]] * sparse.values[a]);
    }
    out[i] += form;
  }
}

}  // namespace

// The dense columns are multiplied as numbers of so many `bytes`.
EXPORT bool gram(const Matrix& X, const double* weight, Index bytes, double* out) {
  const auto add_up = [&](auto&& sums) {
    if (!sums.has_memory()) return false;
    sums.add({0, X.rows}, weight);
    sums.finish();
    return true;
  };
  return bytes == 4 ? add_up(Gram<float>(X, out)) : add_up(Gram<double>(X, out));
}

EXPORT bool gram_diagonal(const Matrix& X, const double* weight, double* __restrict out) {
  out[0] = sum(weight, X.rows);
  with_dense(X, 0, [&](const auto* dense) {
    if (X.is_column_major()) {
      for (Index j = 0; j < X.columns; ++j) {
        out[1 + j] = sum_weighted_squares(dense + X.column_start(j), X.centre[j], weight, X.rows);
      }
      return;
    }
    for (Index i = 0; i < X.rows; ++i) {
      for (Index j = 0; j < X.columns; ++j) {
        const double centred = dense[i * X.row_step + j] - X.centre[j];
        out[1 + j] += centred * centred * weight[i];
      }
    }
  });
  double* sums = out + X.split();
  for_each_sparse_row(X, {0, X.rows}, [=](Index i, auto row) {
    row.for_each([=, factor = weight[i]](Index j, double x) { sums[j] += x * x * factor; });
  });
  return true;
}

// Only the lower triangle of the symmetric V is read.
EXPORT bool quadratic_forms(const Matrix& X, const double* V, double* __restrict out) {
  constexpr Index length = 64, step = length + kLine;
  const Index split = X.split(), side = padded(split);
  const Scratch<> lower(side * side), tile(side * step), products(kLine * step);
  if (lower == nullptr || tile == nullptr || products == nullptr) return false;
  for (Index j = 0; j < split; ++j) {
    for (Index k = 0; k <= j; ++k) lower[j * side + k] = V[j * X.width + k] * (k < j ? 2 : 1);
  }
  fill<double>(tile, length, 1);
  for_each_run(X.rows, length, [&](Run run) {
    double* forms = out + run.first;
    copy_centred(X, run, 0, X.columns, tile + step, 1, step);
    fill(forms, run.count, 0);
    for (Index j = 0; j < split; j += kLine) {
      const Index stop = min(j + kLine, split);
      prefetch_share(X, {run.first + length, length}, 0, X.columns, j / kLine, side / kLine);
      fill<double>(products, kLine * step, 0);
      add_product<double>({lower + j * side, side, 1}, stop, tile, step, length, products, step);
      for (Index k = j; k < stop; ++k) {
        const double *product = products + (k - j) * step, *column = tile + k * step;
        for (Index i = 0; i < run.count; ++i) forms[i] += product[i] * column[i];
      }
    }
    with_sparse(X, [&](const auto& view) { add_sparse_forms(X, view, run, tile, step, V, forms); });
  });
  return true;
}
