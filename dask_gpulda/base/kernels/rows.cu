// Picks entries out of rows. A warp owns a row, and its lanes take the entries in turn. Entries have
// 4 or 8 bytes.

typedef long long int64;

__device__ __forceinline__ int64 own_row() {
  return ((int64)blockIdx.x * blockDim.x + threadIdx.x) / 32;
}

__device__ __forceinline__ int64 load(const void *array, int64 index, int bytes) {
  return bytes == 4 ? ((const int *)array)[index] : ((const int64 *)array)[index];
}

__device__ __forceinline__ void store(void *array, int64 index, int bytes, int64 value) {
  if (bytes == 4) ((int *)array)[index] = value;
  else ((int64 *)array)[index] = value;
}

extern "C" __global__ void __launch_bounds__(256)
copy_rows(const void *source, const int64 *source_starts, void *target, const int64 *target_starts,
          int64 n_rows, int entry_bytes) {
  int64 row = own_row();
  if (row >= n_rows) return;
  int64 shift = source_starts[row] - target_starts[row];
  for (int64 i = target_starts[row] + threadIdx.x % 32; i < target_starts[row + 1]; i += 32)
    store(target, i, entry_bytes, load(source, i + shift, entry_bytes));
}

// Without `starts` it only writes how many entries each row will have. With them it lists those.
extern "C" __global__ void __launch_bounds__(256)
list_nonzeros(const void *counts, int count_bytes, int n_rows, int n_columns, const int64 *least,
              int *sizes, const int *starts, int *columns, void *values) {
  int64 row = own_row();
  if (row >= n_rows) return;
  int lane = threadIdx.x % 32, size = 0;
  for (int column = lane; column - lane < n_columns; column += 32) {
    int64 count = column < n_columns ? load(counts, row * n_columns + column, count_bytes) : 0;
    bool is_kept = count && (!least || count >= least[column]);
    unsigned kept = __ballot_sync(0xffffffffu, is_kept);
    if (starts && is_kept) {
      int place = starts[row] + size + __popc(kept & ((1u << lane) - 1));
      columns[place] = column;
      store(values, place, count_bytes, count);
    }
    size += __popc(kept);
  }
  if (lane == 0) sizes[row] = size;
}
