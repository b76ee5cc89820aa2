// The passes before a product: checking the operands, measuring and binning rows, grouping pairs.
// A thread owns one entry or row at a time, and the grid strides over all. Only `bin_rows` uses
// shared memory, for its thread block's count of each bin.

#include "common.cuh"

#define FIRST_ITEM (blockIdx.x * (int64)blockDim.x + threadIdx.x)
#define ALL_THREADS (gridDim.x * (int64)blockDim.x)

// Streaming kernels load this many items before they use any, to keep the memory busy.
constexpr int DEPTH = 8;

#pragma constants dask_gpulda.spgemm.limits: N_BINS, Flag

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

// Bin b takes the rows of size up to 2^b, from b = 3, and bin 0 the empty ones. A row's size is its
// products, or its entries where `before` is null. Null `rows` is all rows.
// A first launch counts each bin in `totals`; a second, given `binned`, lists the rows there.
extern "C" __global__ void __launch_bounds__(256)
bin_rows(const int* begin, const int* end, const int64* before, const int* rows, int n, int* totals,
         int* binned) {
  __shared__ int counts[N_BINS];
  int* cursors = binned ? totals + N_BINS : totals;
  int bin_start = 0;
  if (binned && threadIdx.x < N_BINS) {
    for (int bin = 0; bin < threadIdx.x; ++bin) bin_start += totals[bin];
  }
  for (int64 i = FIRST_ITEM; i - threadIdx.x < n; i += ALL_THREADS) {
    if (threadIdx.x < N_BINS) counts[threadIdx.x] = 0;
    __syncthreads();
    int row = 0, bin = 0, rank = 0;
    if (i < n) {
      row = rows ? rows[i] : i;
      const int64 size = before ? before[end[row]] - before[begin[row]] : end[row] - begin[row];
      bin = size ? max(3, 64 - __clzll(size - 1)) : 0;
      rank = atomicAdd(counts + bin, 1);
    }
    __syncthreads();
    if (threadIdx.x < N_BINS && counts[threadIdx.x]) {
      counts[threadIdx.x] = bin_start + atomicAdd(cursors + threadIdx.x, counts[threadIdx.x]);
    }
    __syncthreads();
    if (binned && i < n) binned[counts[bin] + rank] = row;
    __syncthreads();
  }
}

// Cuts rows[r] into the strips firsts[r] to firsts[r + 1], of about equal products. `strips` gets
// three rows: each strip's number, first entry and end. The row's range of strips is also stored
// under the row's own number, in `own_begin` and `own_end`.
extern "C" __global__ void __launch_bounds__(256)
cut_rows(const int* begin, const int* end, const int64* before, const int* rows, int n,
         const int* firsts, int* strips, int* own_begin, int* own_end) {
  const int64 n_strips = firsts[n];
  for (int64 strip = FIRST_ITEM; strip < n_strips; strip += ALL_THREADS) {
    const int r = count_below(firsts + 1, n, (int)strip + 1), row = rows[r];
    const int first = begin[row], n_entries = end[row] - first, parts = firsts[r + 1] - firsts[r];
    const int64 size = before ? before[end[row]] - before[first] : n_entries;
    const auto cut = [&](int64 part) -> int {
      const int64 skipped = min(size, (size + parts - 1) / parts * part);
      return first + (before ? count_below(before + first, n_entries, before[first] + skipped)
                             : skipped);
    };
    strips[strip] = strip;
    strips[n_strips + strip] = cut(strip - firsts[r]);
    strips[2 * n_strips + strip] = cut(strip - firsts[r] + 1);
    if (strip == firsts[r]) own_begin[row] = strip, own_end[row] = strip + parts;
  }
}

// A counting sort of pairs by row: advances each row's cursor by its pairs, and puts their columns
// there unless `grouped` is null. Neighbouring pairs of one row share an atomic.
extern "C" __global__ void __launch_bounds__(256)
group_pairs(const int* __restrict__ rows, const void* columns, int bytes, int n, int n_rows,
            int n_columns, int* cursors, void* grouped, int* flags) {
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
