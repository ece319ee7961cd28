// A copy of the dense columns as 16-bit integers, and rough products X' W X v from it.
//
// A product with one vector waits on memory, and the copy has a quarter of the bytes. Each row has
// its own `unit`, so an outlier costs only that row its digits. A row is `half` 32-bit words: word
// j has column j in its upper bits and column half + j in its lower ones.
#include "matrix.h"

namespace {

using Words = Widest<int32_t>;
constexpr Index kWordLanes = kVectorBytes / 4;
// The largest value of a word, with room for rounding.
constexpr double kLargest = 32760.0 * 65536;

// The lower column is left in as noise, which is no larger than the rounding.
Singles upper(const int32_t* words) {
  return __builtin_convertvector(read_as<Words>(words), Singles);
}

Singles lower(const int32_t* words) {
  const auto shifted = read_as<Widest<uint32_t>>(words) << 16U;
  return __builtin_convertvector(read_as<Words>(&shifted), Singles);
}

// Packs a row of 2 * `half` values, and returns its unit.
double pack(const double* row, Index half, int32_t* words) {
  Doubles sizes{};
  for (Index j = 0; j < 2 * half; j += kLanes) {
    const Doubles value = load(row + j), size = value < 0 ? -value : value;
    sizes = sizes < size ? size : sizes;
  }
  double largest = 1e-100;
  for (Index k = 0; k < kLanes; ++k) largest = max(largest, sizes[k]);
  const double factor = kLargest / largest;
  for (Index j = 0; j < half; ++j) {
    const auto high = static_cast<uint32_t>(static_cast<int32_t>(row[j] * factor));
    const auto low = static_cast<uint32_t>(static_cast<int32_t>(row[half + j] * factor + 32768));
    words[j] = static_cast<int32_t>((high & 0xffff0000U) | low >> 16U);
  }
  return largest / kLargest;
}

// Adds the product of a few rows to `sums`, and returns their part of the intercept's.
template <Index Count>
double add_rows(const int32_t* words, Index half, const double* unit, const double* weight,
                double intercept, const float* slopes, float* sums) {
  Singles uppers[Count] = {}, lowers[Count] = {};
  for (Index j = 0; j < half; j += kWordLanes) {
#pragma GCC unroll 4
    for (Index k = 0; k < Count; ++k) {
      uppers[k] += upper(words + k * half + j) * read_as<Singles>(slopes + j);
      lowers[k] += lower(words + k * half + j) * read_as<Singles>(slopes + half + j);
    }
  }
  double total = 0;
  float factors[Count];
  for (Index k = 0; k < Count; ++k) {
    const double change = weight[k] * (intercept + unit[k] * sum_lanes(uppers[k] + lowers[k]));
    total += change;
    // Subnormal numbers would be slow.
    const double factor = change * unit[k];
    factors[k] = factor * factor < 1e-70 ? 0 : static_cast<float>(factor);
  }
  for (Index j = 0; j < half; j += kWordLanes) {
    // These rows are in cache by now, so the memory bus is free to fetch the next.
    prefetch(words, 4 * Count * (half + j), 4 * Count * (half + j + kWordLanes));
    auto first = read_as<Singles>(sums + j), second = read_as<Singles>(sums + half + j);
#pragma GCC unroll 4
    for (Index k = 0; k < Count; ++k) {
      first += upper(words + k * half + j) * factors[k];
      second += lower(words + k * half + j) * factors[k];
    }
    store(sums + j, first);
    store(sums + half + j, second);
  }
  return total;
}

}  // namespace

// Writes each row's `words` and `unit`, after multiplying the centred columns by `scale`.
EXPORT bool quantise(const Matrix& X, const double* scale, Index half, int32_t* words,
                     double* unit) {
  const Index length = X.is_column_major() ? 32 : 1;
  const Scratch<> tile(length * 2 * half);
  if (tile == nullptr) return false;
  for_each_run(X.rows, length, [&](Run run) {
    copy_centred(X, run, 0, X.columns, +tile, 2 * half, 1);
    for (Index i = 0; i < run.count; ++i) {
      multiply(tile + i * 2 * half, scale, X.columns);
      unit[run.first + i] = pack(tile + i * 2 * half, half, words + (run.first + i) * half);
    }
  });
  return true;
}

// Writes X' diag(weight) X vector, where X is the ones and `columns` quantised ones.
EXPORT bool quantised_product(Index rows, Index columns, const double* scale, Index half,
                              const int32_t* words, const double* unit, const double* weight,
                              const double* vector, double* out) {
  const Scratch<float> slopes(2 * half), sums(2 * half);
  if (slopes == nullptr || sums == nullptr) return false;
  // Divided by its size, any vector is within the range of single precision.
  double size = max(__builtin_fabs(vector[0]) * __builtin_sqrt(sum(weight, rows)), 1e-300);
  for (Index j = 0; j < columns; ++j) size = max(size, __builtin_fabs(vector[1 + j] / scale[j]));
  for (Index j = 0; j < columns; ++j)
    slopes[j] = static_cast<float>(vector[1 + j] / scale[j] / size);
  const double intercept = vector[0] / size;
  double total = 0;
  Index i = 0;
  for (; i + 4 <= rows; i += 4)
    total += add_rows<4>(words + i * half, half, unit + i, weight + i, intercept, slopes, sums);
  for (; i < rows; ++i)
    total += add_rows<1>(words + i * half, half, unit + i, weight + i, intercept, slopes, sums);
  out[0] = total * size;
  for (Index j = 0; j < columns; ++j) out[1 + j] = sums[j] / scale[j] * size;
  return true;
}
