// Coordinate descent on a weighted least-squares lasso, in float32.
//
// The gradient comes in float64, so each Newton step corrects the rounding of the one before.
#include "matrix.h"

namespace {

constexpr Index kSingleLanes = 2 * kLanes;
// Columns at zero are visited only once in this many sweeps.
constexpr Index kSweepsPerVisit = 4;
// What is left to gain is taken as this many times the last sweep's gain.
constexpr double kSweepsToCome = 10;

Singles load_singles(const float* source) { return read_as<Singles>(source); }

// The change of each row's linear predictor times its weight, which sums to what the intercept
// needs. It lags one move behind, so that the move and the next product share a loop.
class Response {
 public:
  Response(const double* weight, Index rows, Index length, double intercept_slope)
      : length_(length), total_(sum(weight, rows)), weight_(length), values_(length) {
    for (Index i = 0; has_memory() && i < rows; ++i) {
      const double share = weight[i] / total_;
      weight_[i] = share < 1e-30 ? 0 : static_cast<float>(share);
      values_[i] = static_cast<float>(-intercept_slope / total_) * weight_[i];
    }
  }

  bool has_memory() const { return weight_ != nullptr && values_ != nullptr; }
  double total() const { return total_; }

  // The weighted mean of a column, and its weighted sum of squares about that.
  void describe(const float* column, double& mean, double& squares) const {
    Doubles first{}, second{};
    for (Index i = 0; i < length_; i += kLanes) {
      const Doubles x = load(column + i), weighted = x * load(weight_ + i);
      first += weighted;
      second += weighted * x;
    }
    // The column is roughly centred already, so little cancels.
    mean = sum_lanes(first);
    squares = total_ * max(sum_lanes(second) - mean * mean, 1e-12 * sum_lanes(second));
  }

  void move(const float* column, double mean, double change) {
    moved_ = column;
    mean_ = static_cast<float>(mean);
    change_ = static_cast<float>(change);
  }

  // The product with `column`, while the `next` one is fetched.
  double multiply(const float* column, const float* next) {
    Singles even{}, odd{};
    float* __restrict values = values_;
    const float *weight = weight_, *moved = moved_;
    const float mean = mean_, change = change_;
    const auto term = [=](Index i) {
      __builtin_prefetch(next + i);
      Singles value = load_singles(values + i);
      if (moved != nullptr) {
        value += (load_singles(moved + i) - mean) * load_singles(weight + i) * change;
        store(values + i, value);
      }
      return value * load_singles(column + i);
    };
    for (Index i = 0, length = length_; i < length; i += 2 * kSingleLanes) {
      even += term(i);
      odd += term(i + kSingleLanes);
    }
    moved_ = nullptr;
    return total_ * sum_lanes(even + odd);
  }

 private:
  Index length_;
  double total_;
  Scratch<float> weight_, values_;
  const float* moved_ = nullptr;
  float mean_ = 0, change_ = 0;
};

}  // namespace

// Writes each centred dense column of X, over its `scale`, to a row of `length` singles.
EXPORT bool copy_as_singles(const Matrix& X, Index length, float* __restrict out, double* scale) {
  const Scratch<> column(padded(X.rows));
  if (column == nullptr) return false;
  for (Index j = 0; j < X.columns; ++j, out += length) {
    copy_centred(X, {0, X.rows}, j, 1, column, 1, 0);
    Doubles largest{};
    for (Index i = 0; i < X.rows; i += kLanes) {
      const Doubles x = load(column + i), size = x < 0 ? -x : x;
      largest = largest < size ? size : largest;
    }
    scale[j] = sum_lanes(largest) + 1e-300;
    const double inverse = 1 / scale[j];
    for (Index i = 0; i < X.rows; ++i) out[i] = static_cast<float>(column[i] * inverse);
    for (Index i = X.rows; i < length; ++i) out[i] = 0;
  }
  return true;
}

// Lowers the quadratic model around `start`, whose first coefficient is a free intercept. The rows
// of `penalty` are each coefficient's ridge, lasso, lower bound and upper bound. `length` is a
// multiple of 32. It writes the coefficients to `coef`, and after them 1 if the gains fell to the
// `goal`, or to the model's own error, within `sweeps`.
EXPORT bool descend_coordinates(Index count, Index rows, Index length, const float* columns,
                                const double* scale, const double* weight, const double* gradient,
                                const double* penalty, const double* start, double value,
                                double goal, Index sweeps, double* coef) {
  Response response(weight, rows, length, gradient[0]);
  const Scratch<> means(count), squares(count);
  const Scratch<Index> visits(count);
  if (!response.has_memory() || means == nullptr || squares == nullptr || visits == nullptr) {
    return false;
  }
  const double *ridge = penalty, *lasso = ridge + count, *lower = lasso + count;
  const double* upper = lower + count;
  for (Index j = 0; j < count; ++j) coef[j] = start[j];
  coef[0] -= gradient[0] / response.total();
  double gained = gradient[0] * gradient[0] / response.total();
  bool is_settled = false;
  for (Index sweep = 0; sweep < sweeps; ++sweep) {
    const bool visits_all = is_settled || sweep % kSweepsPerVisit == 0;
    Index stop = 0;
    for (Index j = 1; j < count; ++j) {
      visits[stop] = j;
      stop += visits_all || coef[j] != 0;
    }
    double gain = 0;
    for (Index turn = 0; turn < stop; ++turn) {
      const Index j = visits[turn], next = visits[turn + 1 < stop ? turn + 1 : 0];
      const float* column = columns + (j - 1) * length;
      const double size = scale[j - 1];
      const double slope = gradient[j] + ridge[j] * (coef[j] - start[j]) +
                           size * response.multiply(column, columns + (next - 1) * length);
      if (coef[j] == 0 && __builtin_fabs(slope) <= lasso[j]) continue;
      if (squares[j] == 0) response.describe(column, means[j], squares[j]);
      const double curvature = size * squares[j] * size + ridge[j], inverse = 1 / curvature;
      const double free = coef[j] - slope * inverse, reach = lasso[j] * inverse;
      const double best = min(max(free - min(max(free, -reach), reach), lower[j]), upper[j]);
      // Single precision cannot hold this problem, or the column has no curvature.
      if (!(__builtin_fabs((best - coef[j]) * size) < 1e35)) return true;
      if (best == coef[j]) continue;
      response.move(column, means[j], (best - coef[j]) * size);
      coef[0] -= means[j] * size * (best - coef[j]);
      gain += curvature * (best - coef[j]) * (best - coef[j]);
      coef[j] = best;
    }
    gained += gain;
    is_settled = kSweepsToCome * gain <= min(max(gained * gained / value, goal), gained / 20);
    if (is_settled && visits_all) {
      coef[count] = 1 + sweep;
      break;
    }
  }
  return true;
}
