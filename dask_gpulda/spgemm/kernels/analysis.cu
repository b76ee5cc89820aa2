// The passes before a product: checking the operands, measuring and binning rows, grouping pairs.
// A thread owns one entry or row at a time, and the grid strides over all. Only `bin_rows` uses
// shared memory, for its block's count of each bin.

#include "common.cuh"

#define FIRST_ITEM (blockIdx.x * (int64)blockDim.x + threadIdx.x)
#define ALL_THREADS (gridDim.x * (int64)blockDim.x)

// Mirrored by `Flag` in analysis.py.
enum Flag { BAD_INDEX = 1, FRACTIONAL = 2, NOT_ONE = 4, NOT_POSITIVE = 8, DESCENDING = 16 };

__device__ inline void store_column(void* columns, int bytes, int64 i, int column) {
  if (bytes == 1) ((unsigned char*)columns)[i] = column;
  else if (bytes == 2) ((unsigned short*)columns)[i] = column;
  else ((int*)columns)[i] = column;
}

template <class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
  for (int step = 16; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  }
  return value;
}

// Reads a CSR matrix once. The report is: flags, entries that do not ascend within their row, the
// longest row, and the bits of the largest magnitude.
extern "C" __global__ void inspect(const int* __restrict__ indptr, const int* __restrict__ columns,
                                   const void* __restrict__ values, int is_float64, int n_rows,
                                   int n_columns, int n_entries, uint64* report) {
  int flags = 0, descents = 0, longest = 0;
  double largest = 0;
#pragma unroll 4
  for (int64 i = FIRST_ITEM; i < n_entries; i += ALL_THREADS) {
    const double value = is_float64 ? ((const double*)values)[i] : ((const float*)values)[i];
    const int column = columns[i];
    flags |= ((unsigned)column >= n_columns) * BAD_INDEX | (value != rint(value)) * FRACTIONAL |
             (value != 1) * NOT_ONE | (value <= 0) * NOT_POSITIVE;
    descents += column <= columns[max(i - 1, 0ll)] && i > 0;
    largest = fmax(largest, fabs(value));
  }
#pragma unroll 4
  for (int64 row = FIRST_ITEM; row < n_rows; row += ALL_THREADS) {
    const int begin = indptr[row], end = indptr[row + 1];
    const bool valid = 0 <= begin && begin <= end && end <= n_entries;
    if (!valid || (row == 0 && begin > 0) || (row == n_rows - 1 && end < n_entries)) {
      flags |= BAD_INDEX;
    }
    longest = max(longest, end - begin);
    if (valid && 0 < begin && begin < end) descents -= columns[begin] <= columns[begin - 1];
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

// out = columns[picks], or all of `columns` where `picks` is null.
extern "C" __global__ void take_columns(const void* columns, int bytes, const int* picks, int n,
                                        void* out, int out_bytes) {
  // Loads come first, so that each thread has several in flight.
  constexpr int DEPTH = 8;
  for (int64 first = FIRST_ITEM; first < n; first += DEPTH * ALL_THREADS) {
    int taken[DEPTH];
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const int i = min(first + k * ALL_THREADS, n - 1ll);
      taken[k] = picks ? __ldcs(picks + i) : i;
    }
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) taken[k] = load_column(columns, bytes, taken[k]);
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      const int64 i = first + k * ALL_THREADS;
      if (i < n) store_column(out, out_bytes, i, taken[k]);
    }
  }
}

// The products that each entry of A gives. One without any still costs a step, so it counts as 1.
extern "C" __global__ void measure_entries(const int* __restrict__ a_columns, int n,
                                           const int* __restrict__ b_indptr, int64* products) {
  for (int64 i = FIRST_ITEM; i < n; i += ALL_THREADS) {
    products[i] = max(1, b_indptr[a_columns[i] + 1] - b_indptr[a_columns[i]]);
  }
}

// Bin b takes the rows of size up to 2^b, from b = 3, and bin 0 the empty ones. Advances each
// bin's cursor by its rows, and lists them there unless `binned` is null. Null `rows` is all rows.
extern "C" __global__ void bin_rows(const int64* sizes, const int* rows, int n, int* cursors,
                                    int* binned) {
  __shared__ int counts[64];
  for (int64 i = FIRST_ITEM; i - threadIdx.x < n; i += ALL_THREADS) {
    if (threadIdx.x < 64) counts[threadIdx.x] = 0;
    __syncthreads();
    int row = 0, bin = 0, rank = 0;
    if (i < n) {
      row = rows ? rows[i] : i;
      bin = sizes[row] ? max(3, 64 - __clzll(sizes[row] - 1)) : 0;
      rank = atomicAdd(counts + bin, 1);
    }
    __syncthreads();
    if (threadIdx.x < 64 && counts[threadIdx.x]) {
      counts[threadIdx.x] = atomicAdd(cursors + threadIdx.x, counts[threadIdx.x]);
    }
    __syncthreads();
    if (binned && i < n) binned[counts[bin] + rank] = row;
    __syncthreads();
  }
}

// A counting sort of pairs by row: advances each row's cursor by its pairs, and puts their columns
// there unless `grouped` is null. Neighbouring pairs of one row share an atomic.
extern "C" __global__ void group_pairs(const int* __restrict__ rows, const void* columns, int bytes,
                                       int n, int n_rows, int n_columns, int* cursors,
                                       void* grouped, int* flags) {
  const int lane = threadIdx.x % 32;
  int found = 0;
  for (int64 i = FIRST_ITEM; i - lane < n; i += ALL_THREADS) {
    int row = -1, column = 0;
    if (i < n) {
      row = rows[i];
      column = load_column(columns, bytes, i);
      if (i > 0 && row < rows[i - 1]) found |= DESCENDING;
      if ((unsigned)row >= n_rows || (unsigned)column >= n_columns) found |= BAD_INDEX, row = -1;
    }
    const bool leads = __shfl_up_sync(WHOLE_WARP, row, 1) != row || lane == 0;
    const unsigned leaders = __ballot_sync(WHOLE_WARP, leads);
    const unsigned later = leaders >> lane >> 1;
    const int length = later ? __ffs(later) : 32 - lane;
    if (!grouped) {
      if (leads && row >= 0) atomicAdd(cursors + row, length);
      continue;
    }
    const int leader = 31 - __clz(leaders & (WHOLE_WARP >> (31 - lane)));
    int place = leads && row >= 0 ? atomicAdd(cursors + row, length) : 0;
    place = __shfl_sync(WHOLE_WARP, place, leader) + lane - leader;
    if (row >= 0) store_column(grouped, bytes, place, column);
  }
  found = warp_reduce(found, [](int x, int y) { return x | y; });
  if (lane == 0 && found) atomicOr(flags, found);
}
