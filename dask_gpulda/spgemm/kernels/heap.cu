// The heap accumulator: a k-way merge. A thread owns a short row, or a range of the columns of its
// thread block's long row, and keeps a binary heap with a cursor into B for each of the row's
// entries. The workspace holds the thread block's heaps of `buckets` nodes, interleaved so that
// threads at the same node read neighbouring addresses.

#include "rows.cuh"

struct __align__(16) Cursor {
  int column, at, end;  // the next product of this row of B
  int entry;            // the entry of A that multiplies it
};

struct Heap {
  Cursor* nodes;
  int size;

  __device__ Cursor& operator[](int i) const { return nodes[(int64)i * blockDim.x]; }

  __device__ void sift_down(int hole, const Cursor cursor) const {
    for (int child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && (*this)[child + 1].column < (*this)[child].column) ++child;
      if ((*this)[child].column >= cursor.column) break;
      (*this)[hole] = (*this)[child];
      hole = child;
    }
    (*this)[hole] = cursor;
  }
};

// Merges the row's columns [low, high), writes them from `place` on unless that is negative, and
// returns how many there are.
__device__ inline int merge_columns(const Product& p, int row, int low, int high, int place) {
  Heap heap = {(Cursor*)workspace(p) + threadIdx.x, 0};
  for (int entry = p.a_begin[row]; entry < p.a_end[row]; ++entry) {
    const int b_row = p.a_column(entry);
    if (!p.b_indptr) {
      if (low <= b_row && b_row < high) heap[heap.size++] = {b_row, 0, 1, entry};
      continue;
    }
    int at = p.b_indptr[b_row];
    const int end = p.b_indptr[b_row + 1];
    if (low > 0) at += count_below(p.b_columns + at, end - at, low);
    if (at < end && p.b_columns[at] < high) heap[heap.size++] = {p.b_columns[at], at, end, entry};
  }
  for (int i = heap.size / 2 - 1; i >= 0; --i) heap.sift_down(i, heap[i]);

  int found = 0;
  Sum sum = 0;
  while (heap.size > 0) {
    Cursor top = heap[0];
    const int column = top.column;
    sum += p.a_value(top.entry) * p.b_value(top.at);
    top.column = ++top.at < top.end ? __ldg(p.b_columns + top.at) : NO_COLUMN;
    if (top.column >= high) top = heap[--heap.size];
    heap.sift_down(0, top);
    if (heap.size == 0 || heap[0].column != column) {
      if (place >= 0) p.write(place + found, column, sum);
      ++found;
      sum = 0;
    }
  }
  return found;
}

extern "C" __global__ void accumulate(const Product p) {
  if (p.rows_per_block > 1) {
    const unsigned stride = gridDim.x * blockDim.x;
    for (unsigned task = blockIdx.x * blockDim.x + threadIdx.x; task < p.n_rows; task += stride) {
      const int row = p.row(task);
      const int found = merge_columns(p, row, 0, p.n_columns, p.writing() ? p.c_begin[row] : -1);
      if (!p.writing()) p.c_counts[row] = found;
    }
    return;
  }
  const int low = (int64)p.n_columns * threadIdx.x / blockDim.x;
  const int high = (int64)p.n_columns * (threadIdx.x + 1) / blockDim.x;
  for (unsigned task = blockIdx.x; task < p.n_rows; task += gridDim.x) {
    const int row = p.row(task);
    int total;
    const int before = sum_before(merge_columns(p, row, low, high, -1), total);
    if (p.writing()) merge_columns(p, row, low, high, p.c_begin[row] + before);
    else if (threadIdx.x == 0) p.c_counts[row] = total;
  }
}
