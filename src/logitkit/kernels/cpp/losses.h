// The log loss of a run of rows, with exp and log1p as polynomials so that the loops vectorise.
#pragma once

#include "vectors.h"

constexpr double kLog2 = 0.6931471805599453;
// Adding this rounds to a whole number, which then sits in the low bits.
constexpr double kRounder = 0x1.8p52;

inline uint64_t bits_of(double x) { return read_as<uint64_t>(&x); }
inline double double_of(uint64_t bits) { return read_as<double>(&bits); }

// exp(x) for x <= 0, to a few units in the last place; 0 where it would be subnormal.
inline double exp_nonpositive(double x) {
  constexpr double inverse_factorials[] = {
      1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
      1. / 120,       1. / 24,       1. / 6,       1. / 2,      1.,         1.};
  const double rounded = x * (1 / kLog2) + kRounder, doublings = rounded - kRounder;
  // log 2 in two parts; the first has so few bits that its whole multiples are exact.
  const double remainder = x - doublings * 0.693145751953125 - doublings * 1.4286068203094173e-6;
  double series = 0;
#pragma GCC unroll 13
  for (const double term : inverse_factorials) series = series * remainder + term;
  const double value = series * double_of((bits_of(rounded) + 1023) << 52U);
  return x < -708 ? 0 : value;
}

// log(1 + x) for x >= 0, as k log 2 + 2 atanh(s), where 2^k is the power nearest to 1 + x.
inline double log1p_nonnegative(double x) {
  const uint64_t exponent = bits_of((1 + x) * 1.4142135623730951) >> 52U;
  const double power = double_of(exponent << 52U);
  const double doublings = double_of(bits_of(kRounder) + exponent - 1023) - kRounder;
  const double s = (x + (1 - power)) / (x + (1 + power));
  double series = 0;
#pragma GCC unroll 10
  for (int odd = 19; odd > 0; odd -= 2) series = series * (s * s) + 2. / odd;
  return doublings * kLog2 + s * series;
}

// Turns the linear predictors `eta` into residuals, and writes each row's loss and curvature.
inline void binary_terms(const int32_t* labels, Index count, double* __restrict eta,
                         double* __restrict loss, double* __restrict curvature) {
  // Short loops let the processor overlap the long chains of several rows.
  for (Index i = 0; i < count; ++i) curvature[i] = exp_nonpositive(-__builtin_fabs(eta[i]));
  for (Index i = 0; i < count; ++i) loss[i] = log1p_nonnegative(curvature[i]);
  for (Index i = 0; i < count; ++i) {
    const double sign = 2. * labels[i] - 1, margin = sign * eta[i];
    const double odds = curvature[i], likelier = 1 / (1 + odds), other = odds * likelier;
    loss[i] -= margin < 0 ? margin : 0;
    eta[i] = -sign * (margin < 0 ? likelier : other);
    curvature[i] = likelier * other;
  }
}

// The same without curvature, where `eta` has a row of `step` numbers for each class.
// `work` has room for three such rows, and ends with each row's probability of its own class in the
// first.
inline void multinomial_terms(const int32_t* labels, Index count, int32_t classes, Index step,
                              double* __restrict eta, double* __restrict loss,
                              double* __restrict work) {
  double *top = work, *own = work + step, *others = work + 2 * step;
  fill(top, count, -__builtin_inf());
  fill(others, count, 0);
  for (int32_t k = 0; k < classes; ++k) {
    const double* line = eta + k * step;
    for (Index i = 0; i < count; ++i) top[i] = max(top[i], line[i]);
  }
  for (Index i = 0; i < count; ++i) loss[i] = top[i] - eta[labels[i] * step + i];
  for (int32_t k = 0; k < classes; ++k) {
    double* line = eta + k * step;
    for (Index i = 0; i < count; ++i) line[i] = exp_nonpositive(line[i] - top[i]);
    for (Index i = 0; i < count; ++i) others[i] += labels[i] == k ? 0 : line[i];
  }
  // Summing the other classes apart keeps 1 - p exact where p is nearly one.
  for (Index i = 0; i < count; ++i) {
    own[i] = eta[labels[i] * step + i];
    eta[labels[i] * step + i] = -others[i];
  }
  for (Index i = 0; i < count; ++i) {
    loss[i] += log1p_nonnegative(others[i] + (own[i] - 1));
    others[i] = 1 / (own[i] + others[i]);
    top[i] = own[i] * others[i];
  }
  for (int32_t k = 0; k < classes; ++k) multiply(eta + k * step, others, count);
}
