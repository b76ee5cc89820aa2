// The passes that arrange a product's rows: binning them, cutting long ones, and grouping pairs.
// Only `bin_rows` uses shared memory, for its thread block's count of each bin.

#include "passes.cuh"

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
