// The heap accumulator: a k-way merge. A thread owns a row, and keeps a binary heap with a cursor
// into B for each of the row's entries. The workspace holds the block's heaps of `slots` nodes,
// interleaved so that threads at the same node read neighbouring addresses.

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

__device__ inline void merge_row(const Product& p, int row, Heap heap) {
  for (int entry = p.a_begin[row]; entry < p.a_end[row]; ++entry) {
    const int b_row = p.a_column(entry);
    if (!p.b_indptr) {
      heap[heap.size++] = {b_row, 0, 1, entry};
    } else if (const int at = p.b_indptr[b_row], end = p.b_indptr[b_row + 1]; at < end) {
      heap[heap.size++] = {p.b_columns[at], at, end, entry};
    }
  }
  for (int i = heap.size / 2 - 1; i >= 0; --i) heap.sift_down(i, heap[i]);

  int found = 0;
  Sum sum = 0;
  while (heap.size > 0) {
    Cursor top = heap[0];
    const int column = top.column;
    sum += p.a_value(top.entry) * p.b_value(top.at);
    if (++top.at < top.end) top.column = __ldg(p.b_columns + top.at);
    else top = heap[--heap.size];
    heap.sift_down(0, top);
    if (heap.size == 0 || heap[0].column != column) {
      if (p.writing()) p.write(p.c_begin[row] + found, column, sum);
      ++found;
      sum = 0;
    }
  }
  if (!p.writing()) p.c_counts[row] = found;
}

extern "C" __global__ void accumulate(const Product p) {
  const unsigned stride = gridDim.x * blockDim.x;
  for (unsigned task = blockIdx.x * blockDim.x + threadIdx.x; task < p.n_rows; task += stride) {
    merge_row(p, p.rows[task], {(Cursor*)workspace(p) + threadIdx.x, 0});
  }
}
