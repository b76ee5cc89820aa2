// The passes over a product's operands. Counting pairs needs none of them, so a fit does not wait
// for this file to compile.

#include "passes.cuh"

// Streaming kernels load this many items before they use any, to keep the memory busy.
constexpr int DEPTH = 8;

template <class Value>
__device__ inline int inspect_values(const Value* values, int n, double& largest) {
  int flags = 0;
  Value most = 0;
  for (int64 first = FIRST_ITEM; first < n; first += DEPTH * ALL_THREADS) {
    Value loaded[DEPTH];
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) loaded[k] = values[min(first + k * ALL_THREADS, n - 1ll)];
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const Value value = loaded[k];
      if (value == 1) continue;
      flags |= NOT_ONE | (value != rint(value)) * FRACTIONAL | (value <= 0) * NOT_POSITIVE;
      most = fmax(most, fabs(value));
    }
  }
  largest = most;
  return flags;
}

// Reads a CSR matrix once. The report is: flags, entries that do not ascend within their row, the
// longest row, and the bits of the largest magnitude other than 1.
// Given `narrowed`, the columns are copied there in `bytes` bytes each, and order is not checked.
extern "C" __global__ void __launch_bounds__(256)
inspect(const int* __restrict__ indptr, const int* __restrict__ columns, const void* values,
        int is_float64, int n_rows, int n_columns, int n_entries, void* narrowed, int bytes,
        uint64* report) {
  double largest;
  int flags = is_float64 ? inspect_values((const double*)values, n_entries, largest)
                         : inspect_values((const float*)values, n_entries, largest);
  int descents = 0, longest = 0;
  if (indptr[0] != 0 || indptr[n_rows] != n_entries) flags |= BAD_INDEX;

  for (int64 first = FIRST_ITEM; first < n_entries; first += DEPTH * ALL_THREADS) {
    int loaded[DEPTH];
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      loaded[k] = columns[min(first + k * ALL_THREADS, n_entries - 1ll)];
    }
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const int64 i = first + k * ALL_THREADS;
      if (i >= n_entries) break;
      if ((unsigned)loaded[k] >= n_columns) flags |= BAD_INDEX;
      if (narrowed) store_column(narrowed, bytes, i, loaded[k]);
      else if (i > 0) descents += loaded[k] <= columns[i - 1];
    }
  }
  for (int64 first = FIRST_ITEM; first < n_rows; first += DEPTH * ALL_THREADS) {
    int begins[DEPTH], ends[DEPTH];
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const int row = min(first + k * ALL_THREADS, n_rows - 1ll);
      begins[k] = indptr[row], ends[k] = indptr[row + 1];
    }
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const int begin = begins[k], end = ends[k];
      const bool valid = 0 <= begin && begin <= end && end <= n_entries;
      if (!valid) flags |= BAD_INDEX;
      longest = max(longest, end - begin);
      // A descent from one row to the next does not count.
      if (!narrowed && valid && 0 < begin && begin < end && first + k * ALL_THREADS < n_rows) {
        descents -= columns[begin] <= columns[begin - 1];
      }
    }
  }
  flags = warp_reduce(flags, [](int x, int y) { return x | y; });
  descents = warp_reduce(descents, [](int x, int y) { return x + y; });
  longest = warp_reduce(longest, [](int x, int y) { return max(x, y); });
  largest = warp_reduce(largest, [](double x, double y) { return fmax(x, y); });
  if (threadIdx.x % 32 == 0) {
    atomicOr(report, (uint64)flags);
    atomicAdd(report + 1, (uint64)(int64)descents);
    atomicMax(report + 2, (uint64)longest);
    atomicMax(report + 3, (uint64)__double_as_longlong(largest));
  }
}

// out = columns[picks].
extern "C" __global__ void __launch_bounds__(256)
take_columns(const void* columns, int bytes, const int* picks, int n, void* out) {
  for (int64 first = FIRST_ITEM; first < n; first += DEPTH * ALL_THREADS) {
    int taken[DEPTH];
#pragma unroll
    for (int k = 0; k < DEPTH; ++k)
      taken[k] = __ldcs(picks + min(first + k * ALL_THREADS, n - 1ll));
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) taken[k] = load_column(columns, bytes, taken[k]);
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const int64 i = first + k * ALL_THREADS;
      if (i < n) store_column(out, bytes, i, taken[k]);
    }
  }
}

// The products that each entry of A gives. One without any still costs a step, so it counts as 1.
extern "C" __global__ void __launch_bounds__(256)
measure_entries(const int* __restrict__ a_columns, int n, const int* __restrict__ b_indptr,
                int64* products) {
  for (int64 i = FIRST_ITEM; i < n; i += ALL_THREADS) {
    products[i] = max(1, b_indptr[a_columns[i] + 1] - b_indptr[a_columns[i]]);
  }
}
