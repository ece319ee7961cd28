// Coordinate descent on a weighted least-squares lasso, in float32, with Anderson extrapolation
// (Bertrand and Massias, AISTATS 2021).
//
// The gradient comes in float64, so each Newton step corrects the rounding of the one before.
#include "matrix.h"

namespace {

constexpr Index kSingleLanes = 2 * kLanes;
// Columns at zero are visited once in so many sweeps, which are then extrapolated.
constexpr Index kCycle = 4;
// What is left to gain is taken as this many times the last sweep's gain.
constexpr double kSweepsToCome = 10;

Singles load_singles(const float* source) { return read_as<Singles>(source); }

// The model to lower. All but `columns`, `scale` and `weight` begin with a free intercept's value.
struct Model {
  Index count, rows, length;  // `length` is `rows` padded to a multiple of 32
  const float* columns;
  const double *scale, *weight, *gradient, *start, *ridge, *lasso, *lower, *upper;

  const float* column(Index j) const { return columns + (j - 1) * length; }
};

// Solves `matrix` x = 1 by Gaussian elimination, for a positive definite matrix.
void solve_for_ones(double (&matrix)[kCycle][kCycle], double (&x)[kCycle]) {
  fill(x, kCycle, 1);
  for (Index k = 0; k < kCycle; ++k) {
    for (Index i = 0; i < kCycle; ++i) {
      const double factor = i == k ? 0 : matrix[i][k] / matrix[k][k];
      for (Index j = 0; j < kCycle; ++j) matrix[i][j] -= factor * matrix[k][j];
      x[i] -= factor * x[k];
    }
  }
  for (Index k = 0; k < kCycle; ++k) x[k] /= matrix[k][k];
}

class Descent {
 public:
  // The intercept is kept at its best throughout, as if every column were centred.
  Descent(const Model& model, double* coef)
      : model_(model),
        coef_(coef),
        total_(sum(model.weight, model.rows)),
        shares_(model.length),
        response_(model.length),
        trial_(model.length),
        means_(model.count),
        squares_(model.count),
        steps_(model.count * kCycle),
        jump_(model.count),
        visits_(model.count) {
    if (!has_memory()) return;
    const double first_step = -model.gradient[0] / total_;
    for (Index j = 0; j < model.count; ++j) coef[j] = model.start[j];
    coef[0] += first_step;
    for (Index i = 0; i < model.rows; ++i) {
      const double share = model.weight[i] / total_;
      shares_[i] = share < 1e-30 ? 0 : static_cast<float>(share);
      response_[i] = static_cast<float>(first_step) * shares_[i];
    }
  }

  bool has_memory() const {
    return shares_ != nullptr && response_ != nullptr && trial_ != nullptr && means_ != nullptr &&
           squares_ != nullptr && steps_ != nullptr && jump_ != nullptr && visits_ != nullptr;
  }

  double first_gain() const { return model_.gradient[0] * model_.gradient[0] / total_; }

  // Minimises along each column in turn, and returns twice the fall. That is NaN if single
  // precision cannot hold a move. `turn` is the sweep's place in its cycle.
  double sweep(Index turn, bool visits_all) {
    Index stop = 0;
    for (Index j = 1; j < model_.count; ++j) {
      steps_[j * kCycle + turn] = 0;
      visits_[stop] = j;
      stop += visits_all || coef_[j] != 0;
    }
    double gain = 0;
    for (Index at = 0; at < stop; ++at) {
      const Index j = visits_[at], next = visits_[at + 1 < stop ? at + 1 : 0];
      const double slope = own_slope(j) + model_.scale[j - 1] * move_and_dot(j, next);
      if (coef_[j] == 0 && __builtin_fabs(slope) <= model_.lasso[j]) continue;
      if (squares_[j] == 0) describe(j);
      const double inverse = 1 / curvature(j), reach = model_.lasso[j] * inverse;
      const double free = coef_[j] - slope * inverse, shrunk = free - min(max(free, -reach), reach);
      const double best = min(max(shrunk, model_.lower[j]), model_.upper[j]);
      const double step = best - coef_[j], change = step * model_.scale[j - 1];
      if (!(__builtin_fabs(change) < 1e35)) return __builtin_nan("");
      if (step == 0) continue;
      pending_ = j;
      pending_change_ = static_cast<float>(change);
      steps_[j * kCycle + turn] = step;
      gain += curvature(j) * step * step;
      move_to(j, best);
    }
    return gain;
  }

  // Moves towards the limit that the last cycle of sweeps heads for, as far as the model falls.
  // Returns twice the fall.
  double extrapolate() {
    if (!aim_jump()) return 0;
    if (pending_ != 0) move_and_dot(pending_, pending_);
    double slope = 0, bend = 0;
    for (Index i = 0; i < model_.length; ++i) trial_[i] = 0;
    for (Index j = 1; j < model_.count; ++j) {
      if (jump_[j] == 0) continue;
      // The intercept moves too, as the column is taken centred.
      const double centred = own_slope(j) - means_[j] * model_.scale[j - 1] * model_.gradient[0];
      slope += jump_[j] * (centred + __builtin_copysign(model_.lasso[j], coef_[j]));
      bend += jump_[j] * jump_[j] * model_.ridge[j];
      const auto mean = static_cast<float>(means_[j]);
      const auto change = static_cast<float>(jump_[j] * model_.scale[j - 1]);
      float* __restrict trial = trial_;
      const float* column = model_.column(j);
      for (Index i = 0; i < model_.length; ++i) trial[i] += (column[i] - mean) * change;
    }
    Doubles products{}, squares{};
    for (Index i = 0; i < model_.length; i += kLanes) {
      products += load(trial_ + i) * load(response_ + i);
      squares += load(trial_ + i) * load(trial_ + i) * load(shares_ + i);
    }
    slope += total_ * sum_lanes(products);
    bend += total_ * sum_lanes(squares);
    const double length = min(-slope / bend, 1.);
    if (!(length > 0)) return 0;
    for (Index i = 0; i < model_.length; ++i) {
      response_[i] += trial_[i] * shares_[i] * static_cast<float>(length);
    }
    for (Index j = 1; j < model_.count; ++j) {
      if (jump_[j] != 0) move_to(j, within_kinks(j, coef_[j] + length * jump_[j]));
    }
    return -length * (2 * slope + length * bend);
  }

 private:
  // The part of a coefficient's slope that does not come from the others' moves.
  double own_slope(Index j) const {
    return model_.gradient[j] + model_.ridge[j] * (coef_[j] - model_.start[j]);
  }

  double curvature(Index j) const {
    return model_.scale[j - 1] * squares_[j] * model_.scale[j - 1] + model_.ridge[j];
  }

  // The nearest value that is within the bounds, and does not pass or leave zero.
  double within_kinks(Index j, double value) const {
    if (coef_[j] == 0 || (value > 0) != (coef_[j] > 0)) value = 0;
    return min(max(value, model_.lower[j]), model_.upper[j]);
  }

  void move_to(Index j, double value) {
    coef_[0] -= means_[j] * model_.scale[j - 1] * (value - coef_[j]);
    coef_[j] = value;
  }

  // Finds a column's weighted mean, and its weighted sum of squares about that.
  void describe(Index j) {
    Doubles first{}, second{};
    for (Index i = 0; i < model_.length; i += kLanes) {
      const Doubles x = load(model_.column(j) + i), weighted = x * load(shares_ + i);
      first += weighted;
      second += weighted * x;
    }
    // The column is roughly centred already, so little cancels.
    const double mean = means_[j] = sum_lanes(first), squares = sum_lanes(second);
    squares_[j] = total_ * max(squares - mean * mean, 1e-12 * squares);
  }

  // Applies the pending move to the response, and returns column j's product with that. The same
  // loop asks for the `next` column.
  double move_and_dot(Index j, Index next) {
    const float *column = model_.column(j), *coming = model_.column(next), *shares = shares_;
    const float* moved = pending_ == 0 ? nullptr : model_.column(pending_);
    const float mean = static_cast<float>(means_[pending_]), change = pending_change_;
    float* response = response_;
    const auto term = [=](Index i) {
      __builtin_prefetch(coming + i);
      Singles value = load_singles(response + i);
      if (moved != nullptr) {
        value += (load_singles(moved + i) - mean) * load_singles(shares + i) * change;
        store(response + i, value);
      }
      return value * load_singles(column + i);
    };
    Singles even{}, odd{};
    for (Index i = 0; i < model_.length; i += 2 * kSingleLanes) {
      even += term(i);
      odd += term(i + kSingleLanes);
    }
    pending_ = 0;
    return total_ * sum_lanes(even + odd);
  }

  // Finds the jump to the average of the cycle's ends under which its steps most nearly cancel.
  bool aim_jump() {
    double products[kCycle][kCycle] = {}, weights[kCycle];
    for (Index j = 1; j < model_.count; ++j) {
      const double* steps = steps_ + j * kCycle;
      for (Index a = 0; a < kCycle; ++a) {
        for (Index b = 0; b < kCycle; ++b) products[a][b] += curvature(j) * steps[a] * steps[b];
      }
    }
    solve_for_ones(products, weights);
    const double total = sum(weights, kCycle);
    if (!(total > 0 && total < __builtin_inf())) return false;
    for (Index j = 1; j < model_.count; ++j) {
      double value = coef_[j], earlier = 0;
      for (Index a = 1; a < kCycle; ++a) {
        earlier += weights[a - 1] / total;
        value -= earlier * steps_[j * kCycle + a];
      }
      jump_[j] = within_kinks(j, value) - coef_[j];
    }
    return true;
  }

  const Model model_;
  double* coef_;
  double total_;
  // Each row's share of the weight; that times the change of its linear predictor; and the change
  // that a jump would make.
  Scratch<float> shares_, response_, trial_;
  Scratch<> means_, squares_, steps_, jump_;
  Scratch<Index> visits_;
  Index pending_ = 0;  // the column whose move the response still lacks
  float pending_change_ = 0;
};

}  // namespace

// Writes each centred dense column of X, over its `scale`, to a row of `length` singles.
EXPORT bool copy_as_singles(const Matrix& X, Index length, float* __restrict out, double* scale) {
  const Scratch<> column(padded(X.rows));
  if (column == nullptr) return false;
  for (Index j = 0; j < X.columns; ++j, out += length) {
    copy_centred(X, {0, X.rows}, j, 1, +column, 1, 0);
    Doubles largest{};
    for (Index i = 0; i < X.rows; i += kLanes) {
      const Doubles x = load(column + i), size = x < 0 ? -x : x;
      largest = largest < size ? size : largest;
    }
    // Any number near the largest size will do.
    scale[j] = sum_lanes(largest) + 1e-300;
    const double inverse = 1 / scale[j];
    for (Index i = 0; i < X.rows; ++i) out[i] = static_cast<float>(column[i] * inverse);
    for (Index i = X.rows; i < length; ++i) out[i] = 0;
  }
  return true;
}

// Lowers the quadratic model around `start`, where the objective has this `value`. The rows of
// `penalty` are each coefficient's ridge, lasso, lower bound and upper bound. It writes the
// coefficients to `coef`, and after them 1 if it settled within `sweeps`.
EXPORT bool descend_coordinates(Index count, Index rows, Index length, const float* columns,
                                const double* scale, const double* weight, const double* gradient,
                                const double* penalty, const double* start, double value,
                                double goal, Index sweeps, double* coef) {
  Descent descent({count, rows, length, columns, scale, weight, gradient, start, penalty,
                   penalty + count, penalty + 2 * count, penalty + 3 * count},
                  coef);
  if (!descent.has_memory()) return false;
  double gained = descent.first_gain();
  if (!(gained < __builtin_inf())) return true;  // no row has any curvature
  bool is_settled = false;
  for (Index sweep = 0; sweep < sweeps && gained >= 0; ++sweep) {
    const Index turn = sweep % kCycle;
    if (turn == 0 && sweep > 0) gained += descent.extrapolate();
    const bool visits_all = is_settled || turn == 0;
    const double gain = descent.sweep(turn, visits_all);
    gained += gain;
    // The model's own error is about gained^2 / value, and gains below `goal` do not matter.
    is_settled = kSweepsToCome * gain <= min(max(gained * gained / value, goal), gained / 20);
    if (is_settled && visits_all) {
      coef[count] = 1;
      break;
    }
  }
  return true;
}
