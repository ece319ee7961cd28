// Passes over the rows for several linear predictors, each in its own vector lane: X B', R X, and
// the multinomial log loss. The arguments have a row for each predictor.
//
// Dense columns are read a panel at a time: a centred copy of a few rows and columns, which stays
// in cache.
#include "blocks.h"
#include "losses.h"
#include "sparse_rows.h"

namespace {

// The state of one pass. Its copies of the coefficients and sums have a row for each column of X,
// and its products are taken in the type T.
template <class T>
class Pass {
 public:
  // A pass only multiplies if `sums` is null, and only sums if `coef` is.
  Pass(const Matrix& X, Index predictors, const double* coef, double* sums)
      : X_(X),
        predictors_(predictors),
        lanes_(padded(predictors, kLineBytes / sizeof(T))),
        // Column-major data stream well only in long runs of a few columns.
        run_(X.is_column_major() ? 1024 : kDepth),
        columns_(X.is_column_major() ? 16 : choose_width(X, coef != nullptr && sums != nullptr)),
        row_step_(X.is_column_major() ? 1 : odd_lines<T>(columns_)),
        column_step_(X.is_column_major() ? run_ + 2 * kLine : 1),
        multiplies_(coef != nullptr),
        out_(sums),
        panel_(max(run_ * row_step_, columns_ * column_step_)),
        by_row_(run_ * lanes_),
        coef_(coef == nullptr ? 0 : X.width * lanes_),
        sums_(sums == nullptr ? 0 : (X.width + kLine) * lanes_) {
    if (coef == nullptr || !has_memory()) return;
    for (Index j = 0; j < X.width; ++j) {
      for (Index k = 0; k < predictors; ++k) coef_[j * lanes_ + k] = narrow(coef[k * X.width + j]);
    }
  }

  bool has_memory() const {
    return panel_ != nullptr && by_row_ != nullptr && coef_ != nullptr && sums_ != nullptr;
  }

  Index run() const { return run_; }

  // Writes the run's linear predictors to rows of `eta` that are `step` apart.
  void multiply(Run run, double* eta, Index step) {
    fill<T>(by_row_, padded(run.count) * lanes_, 0);
    for (Index column = 0; column < X_.columns; column += columns_) {
      const Index width = min(columns_, X_.columns - column);
      copy_centred(X_, run, column, width, +panel_, row_step_, column_step_);
      const Index groups = padded(run.count) / kLine,
                  turns = padded(width, kDepth) / kDepth * groups;
      for (Index turn = 0; turn < turns; ++turn) {
        prefetch_next(run, column, turn, is_kept() ? 2 * turns : turns);
        const Index i = turn % groups * kLine, j = turn / groups * kDepth;
        add_product<T>({panel_ + i * row_step_ + j * column_step_, row_step_, column_step_},
                       min(kDepth, width - j), coef_ + (1 + column + j) * lanes_, lanes_, lanes_,
                       by_row_ + i * lanes_, lanes_);
      }
    }
    multiply_sparse(run);
    for (Index k = 0; k < predictors_; ++k) {
      const double intercept = coef_[k];
      for (Index i = 0; i < run.count; ++i) eta[k * step + i] = intercept + by_row_[i * lanes_ + k];
    }
  }

  // Adds the products of the run's columns with rows of `residual` that are `step` apart.
  void add_sums(Run run, const double* residual, Index step) {
    for (Index k = 0; k < predictors_; ++k) {
      sums_[k] += narrow(sum(residual + k * step, run.count));
      for (Index i = 0; i < run.count; ++i)
        by_row_[i * lanes_ + k] = narrow(residual[k * step + i]);
    }
    for (Index column = 0; column < X_.columns; column += columns_) {
      const Index width = min(columns_, X_.columns - column);
      if (!is_kept()) {
        copy_centred(X_, run, column, width, +panel_, row_step_, column_step_);
      }
      const Index groups = padded(width) / kLine,
                  turns = (run.count + kDepth - 1) / kDepth * groups;
      for (Index turn = 0; turn < turns; ++turn) {
        if (!multiplies_) prefetch_next(run, column, turn, turns);
        if (is_kept()) prefetch_next(run, column, turns + turn, 2 * turns);
        const Index i = turn / groups * kDepth, j = turn % groups * kLine;
        add_product<T>({panel_ + i * row_step_ + j * column_step_, column_step_, row_step_},
                       min(kDepth, run.count - i), by_row_ + i * lanes_, lanes_, lanes_,
                       sums_ + (1 + column + j) * lanes_, lanes_);
      }
    }
    add_sparse_sums(run);
  }

  // Adds the sparse columns' Gram matrix for this run, times the coefficients.
  void add_gram_products(Run run, const double* weight) {
    fill<T>(by_row_, run.count * lanes_, 0);
    multiply_sparse(run);
    for (Index i = 0; i < run.count; ++i) {
      for (Index k = 0; k < lanes_; ++k) by_row_[i * lanes_ + k] *= weight[i];
    }
    add_sparse_sums(run);
  }

  void write_sums() {
    for (Index j = 0; j < X_.width; ++j) {
      // The last panel's spare columns spill past the dense ones, so the sparse come later.
      const T* sums = sums_ + (j < X_.split() ? j : j + kLine) * lanes_;
      for (Index k = 0; k < predictors_; ++k) out_[k * X_.width + j] = sums[k];
    }
  }

 private:
  static constexpr Index kDepth = 64, kWidth = kVectorBytes / sizeof(T);

  // A panel of whole rows outgrows the first-level cache, but is copied once for two products.
  static Index choose_width(const Matrix& X, bool has_two_products) {
    const Index whole = padded(X.columns + 1);
    return has_two_products && whole <= 1024 ? whole : min(whole, kDepth);
  }

  // Subnormal singles are slow, and too small to matter.
  static T narrow(double x) { return sizeof(T) == 4 && x * x < 1e-60 ? 0 : static_cast<T>(x); }

  static Widest<T> read(const T* source) { return read_as<Widest<T>>(source); }

  // Whether one panel serves both products of a run.
  bool is_kept() const { return multiplies_ && out_ != nullptr && X_.columns <= columns_; }

  void prefetch_next(Run run, Index column, Index turn, Index turns) const {
    column += columns_;
    if (column >= X_.columns) {
      run.first += run.count;
      column = 0;
    }
    prefetch_share(X_, run, column, min(columns_, X_.columns - column), turn, turns);
  }

  // Calls `task` with each group of up to `Count` vectors: its first lane, and that many zeros.
  // A group stays in registers, and an entry's cache lines are fetched together.
  template <Index Count = 3, class Task>
  void for_each_group(Task task, Index lane = 0) const {
    for (; lane + (Count - 1) * kWidth < predictors_; lane += Count * kWidth) {
      task(lane, Group<Count>{});
    }
    if constexpr (Count > 1) for_each_group<Count - 1>(task, lane);
  }

  template <Index Count>
  struct Group {
    Widest<T> vectors[Count];

    void add(const T* source, T factor) {
#pragma GCC unroll 8
      for (Index v = 0; v < Count; ++v) vectors[v] += factor * read(source + v * kWidth);
    }

    void add_to(T* target, T factor) const {
#pragma GCC unroll 8
      for (Index v = 0; v < Count; ++v) {
        store(target + v * kWidth, read(target + v * kWidth) + factor * vectors[v]);
      }
    }
  };

  void multiply_sparse(Run run) {
    for_each_group([&](Index lane, auto zeros) {
      const Index lanes = lanes_;
      const T* coef = coef_ + X_.split() * lanes + lane;
      T* by_row = by_row_ + lane;
      for_each_sparse_row(X_, run, [=](Index i, auto row) {
        auto total = zeros;
        row.for_each([&](Index j, double value) { total.add(coef + j * lanes, value); });
        total.add_to(by_row + i * lanes, 1);
      });
    });
  }

  void add_sparse_sums(Run run) {
    for_each_group([&](Index lane, auto zeros) {
      const Index lanes = lanes_;
      const T* by_row = by_row_ + lane;
      T* sums = sums_ + (X_.split() + kLine) * lanes + lane;
      for_each_sparse_row(X_, run, [=](Index i, auto row) {
        auto residual = zeros;
        residual.add(by_row + i * lanes, 1);
        row.for_each([&](Index j, double value) { residual.add_to(sums + j * lanes, value); });
      });
    });
  }

  const Matrix& X_;
  Index predictors_, lanes_, run_, columns_;
  Index row_step_, column_step_;  // of the panel, which has the layout of X
  bool multiplies_;
  double* out_;
  Scratch<T> panel_, by_row_, coef_, sums_;
};

template <class T>
bool multiply_by_hessian(const Matrix& X, Index predictors, const double* probabilities,
                         const double* weight, const double* vector, double* out) {
  Pass<T> pass(X, predictors, vector, out);
  const Index step = pass.run() + kLine;
  const Scratch<> change(predictors * step), mean(step);
  if (!pass.has_memory() || change == nullptr || mean == nullptr) return false;
  for_each_run(X.rows, pass.run(), [&](Run run) {
    pass.multiply(run, change, step);
    fill<double>(mean, run.count, 0);
    for (Index k = 0; k < predictors; ++k) {
      const double *p = probabilities + k * X.rows + run.first, *own = change + k * step;
      for (Index i = 0; i < run.count; ++i) mean[i] += p[i] * own[i];
    }
    for (Index k = 0; k < predictors; ++k) {
      const double* p = probabilities + k * X.rows + run.first;
      double* own = change + k * step;
      for (Index i = 0; i < run.count; ++i) own[i] = (own[i] - mean[i]) * p[i];
      if (weight != nullptr) multiply(own, weight + run.first, run.count);
    }
    pass.add_sums(run, change, step);
  });
  pass.write_sums();
  return true;
}

}  // namespace

EXPORT bool matmul(const Matrix& X, Index predictors, const double* coef, double* out) {
  Pass<double> pass(X, predictors, coef, nullptr);
  if (!pass.has_memory()) return false;
  for_each_run(X.rows, pass.run(), [&](Run run) { pass.multiply(run, out + run.first, X.rows); });
  return true;
}

EXPORT bool rmatmul(const Matrix& X, Index predictors, const double* residual, double* out) {
  Pass<double> pass(X, predictors, nullptr, out);
  if (!pass.has_memory()) return false;
  for_each_run(X.rows, pass.run(),
               [&](Run run) { pass.add_sums(run, residual + run.first, X.rows); });
  pass.write_sums();
  return true;
}

// Writes `vectors` S' diag(weight) S, where S is X with zeros outside its sparse columns.
EXPORT bool sparse_gram_products(const Matrix& X, Index count, const double* weight,
                                 const double* vectors, double* out) {
  Pass<double> pass(X, count, vectors, out);
  if (!pass.has_memory()) return false;
  for_each_run(X.rows, pass.run(),
               [&](Run run) { pass.add_gram_products(run, weight + run.first); });
  pass.write_sums();
  return true;
}

// Writes the gradient to `out`, and adds the value after it. With one predictor fewer than classes,
// class 0 has a linear predictor of zero. `offset` has a row for each class, and so do the
// `probabilities`, which are written unless that is null.
EXPORT bool multinomial_loss(const Matrix& X, Index predictors, Index classes,
                             const int32_t* labels, const double* weight, const double* offset,
                             const double* coef, double* out, double* probabilities) {
  Pass<double> pass(X, predictors, coef, out);
  const Index step = pass.run() + kLine;
  const Scratch<> eta(classes * step), loss(step), work(3 * step);
  if (!pass.has_memory() || eta == nullptr || loss == nullptr || work == nullptr) return false;
  double* fitted = eta + (classes - predictors) * step;
  for_each_run(X.rows, pass.run(), [&](Run run) {
    fill<double>(eta, run.count, 0);
    pass.multiply(run, fitted, step);
    for (Index k = 0; offset != nullptr && k < classes; ++k) {
      add(eta + k * step, offset + k * X.rows + run.first, run.count);
    }
    multinomial_terms(labels + run.first, run.count, static_cast<int32_t>(classes), step, eta, loss,
                      work);
    if (probabilities != nullptr) {
      double* first = probabilities + run.first;
      // A residual is the probability, except in the row's own class.
      for (Index k = 0; k < classes; ++k) {
        for (Index i = 0; i < run.count; ++i) first[k * X.rows + i] = eta[k * step + i];
      }
      for (Index i = 0; i < run.count; ++i) first[labels[run.first + i] * X.rows + i] = work[i];
    }
    if (weight != nullptr) {
      multiply(loss, weight + run.first, run.count);
      for (Index k = 0; k < classes; ++k) multiply(eta + k * step, weight + run.first, run.count);
    }
    out[predictors * X.width] += sum(loss, run.count);
    pass.add_sums(run, fitted, step);
  });
  pass.write_sums();
  return true;
}

// Writes the product of the Hessian with `vector`, given the `probabilities` of the classes that
// have a predictor. It has the precision of floats with so many `bytes`.
EXPORT bool multinomial_product(const Matrix& X, Index predictors, Index bytes,
                                const double* probabilities, const double* weight,
                                const double* vector, double* out) {
  const auto multiply = bytes == 4 ? multiply_by_hessian<float> : multiply_by_hessian<double>;
  return multiply(X, predictors, probabilities, weight, vector, out);
}
