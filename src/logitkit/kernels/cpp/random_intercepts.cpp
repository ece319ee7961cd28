// A binary model's likelihood, integrated over a normal intercept for each group of rows.
//
// A group's intercept is `sd` times z, where z is standard normal. Its rows lie from one of
// `starts` to the next. The integral is Gauss and Hermite's, centred on the mode of z and scaled by
// its curvature there (Liu and Pierce, Biometrika 1994).
#include "losses.h"

// `_Groups` in groups.py has the same fields.
struct Groups {  // NOLINT(misc-use-internal-linkage): exported functions take it
  const int64_t* starts;
  const int32_t* labels;
  const double *weight, *eta;
  double sd;
  double *mode, *spread;  // of z, in each group
};

namespace {

// The probabilities of a row's own outcome and of the other, given its margin.
struct Chances {
  double own, other;

  explicit Chances(double margin) {
    const double odds = exp_nonpositive(-__builtin_fabs(margin)), likelier = 1 / (1 + odds);
    own = margin < 0 ? odds * likelier : likelier;
    other = margin < 0 ? likelier : odds * likelier;
  }
};

// Newton's method, within a bracket that is halved whenever a step would leave it or be slow.
void find_mode(const Groups& G, Index group) {
  double z = 0, low = -1e300, high = 1e300, last = 1e300;
  for (int step = 0; step < 200; ++step) {
    double slope = 0, curvature = 0;
    for (Index i = G.starts[group]; i < G.starts[group + 1]; ++i) {
      const double sign = 2. * G.labels[i] - 1;
      const Chances p(sign * (G.eta[i] + G.sd * z));
      slope += G.weight[i] * sign * p.other;
      curvature += G.weight[i] * p.own * p.other;
    }
    slope = G.sd * slope - z;
    curvature = G.sd * G.sd * curvature + 1;
    G.mode[group] = z + slope / curvature;
    G.spread[group] = 1 / __builtin_sqrt(curvature);
    if (!(slope * slope > 1e-18 * curvature)) return;
    // The curvature is at least one, so the mode is within the slope of z.
    low = max(low, min(z, z + slope));
    high = min(high, max(z, z + slope));
    const double move = __builtin_fabs(slope / curvature), next = G.mode[group];
    const bool is_sound = low <= next && next <= high && move < 0.7 * last;
    last = is_sound ? move : (high - low) / 2;
    z = is_sound ? next : (low + high) / 2;
  }
}

// Returns a group's loss, and writes each node's `z` and its posterior probability, `share`.
double integrate(const Groups& G, Index group, Index count, const double* nodes, const double* logs,
                 double* __restrict z, double* __restrict share, double* __restrict odds) {
  // The posterior is no wider than the prior, so nodes further out than this would be wasted.
  const double scale = min(G.spread[group], 7.5 / nodes[count - 1]);
  for (Index k = 0; k < count; ++k) {
    z[k] = G.mode[group] + scale * nodes[k];
    share[k] = logs[k] - z[k] * z[k] / 2;
  }
  for (Index i = G.starts[group]; i < G.starts[group + 1]; ++i) {
    const double sign = 2. * G.labels[i] - 1, eta = G.eta[i], sd = G.sd, weight = G.weight[i];
    for (Index k = 0; k < count; ++k) odds[k] = exp_nonpositive(-__builtin_fabs(eta + sd * z[k]));
    for (Index k = 0; k < count; ++k) {
      share[k] -= weight * (log1p_nonnegative(odds[k]) - min(sign * (eta + sd * z[k]), 0.));
    }
  }
  double top = share[0];
  for (Index k = 0; k < count; ++k) top = max(top, share[k]);
  for (Index k = 0; k < count; ++k) share[k] = exp_nonpositive(share[k] - top);
  const double total = sum(share, count);
  for (Index k = 0; k < count; ++k) share[k] /= total;
  return -top - __builtin_log(total * scale);
}

double dot(const double* a, const double* b, Index count) {
  Doubles lanes{};
  for (Index k = 0; k < count; k += kLanes) lanes += load(a + k) * load(b + k);
  return sum_lanes(lanes);
}

}  // namespace

EXPORT bool find_modes(const Groups& G, Index groups) {
  for (Index group = 0; group < groups; ++group) find_mode(G, group);
  return true;
}

// Writes the `loss` of each `chosen` group, by a rule of `count` nodes, which is a multiple of 8.
//
// Unless `means` is null, it gets five posterior means for each row: of its residual times 1 and z,
// and of its curvature times 1, z and z squared. Unless `scores` is null too, that gets `width` + 1
// rows for each chosen group: the loss's derivatives in the columns of X and in sd at each node,
// less their mean and times the root of the node's probability. X has the chosen groups' rows.
EXPORT bool integrate_groups(const Groups& G, Index size, const int64_t* chosen, Index count,
                             const double* nodes, const double* logs, double* loss, double* means,
                             Index width, const double* X, double* scores) {
  const Scratch<> room(7 * count);
  if (room == nullptr) return false;
  double *z = room, *share = z + count, *by_z = share + count, *by_square = by_z + count;
  double *root = by_square + count, *residual = root + count, *curvature = residual + count;
  for (Index place = 0; place < size; ++place) {
    const Index group = chosen[place];
    loss[group] = integrate(G, group, count, nodes, logs, z, share, residual);
    if (means == nullptr) continue;
    for (Index k = 0; k < count; ++k) by_z[k] = share[k] * z[k];
    for (Index k = 0; k < count; ++k) by_square[k] = by_z[k] * z[k];
    for (Index k = 0; k < count; ++k) root[k] = __builtin_sqrt(share[k]);
    for (Index i = G.starts[group]; i < G.starts[group + 1]; ++i) {
      const double sign = 2. * G.labels[i] - 1, eta = G.eta[i], sd = G.sd, weight = G.weight[i];
      for (Index k = 0; k < count; ++k) {
        const Chances p(sign * (eta + sd * z[k]));
        residual[k] = -sign * weight * p.other;
        curvature[k] = weight * p.own * p.other;
      }
      const double mean = dot(residual, share, count), mean_by_z = dot(residual, by_z, count);
      double* own = means + 5 * i;
      own[0] = mean;
      own[1] = mean_by_z;
      own[2] = dot(curvature, share, count);
      own[3] = dot(curvature, by_z, count);
      own[4] = dot(curvature, by_square, count);
      if (scores == nullptr) continue;
      double* lines = scores + place * count;
      const Index step = size * count;
      for (Index k = 0; k < count; ++k) {
        lines[width * step + k] += (residual[k] * z[k] - mean_by_z) * root[k];
        residual[k] = (residual[k] - mean) * root[k];
      }
      for (Index j = 0; j < width; ++j, ++X) {
        const double x = *X;
        for (Index k = 0; x != 0 && k < count; k += kLanes) {
          store(lines + j * step + k, load(lines + j * step + k) + x * load(residual + k));
        }
      }
    }
  }
  return true;
}
