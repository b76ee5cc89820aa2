// The hash accumulator. A thread block owns a row, and a thread a share of its products. Shared
// memory holds a table of `buckets` columns, and, when writing, their sums and a list of them to
// sort. For a larger row, a column that finds no bucket within a few probes goes to a second table
// in global memory, and the list is sorted where it ends up, in C.

#include "ordering.cuh"

constexpr int FIRST_LEVEL_PROBES = 4;

struct Table {
  Sum* sums;
  int* columns;
  int buckets, probes;

  __device__ Table(char* memory, int buckets, int probes, bool with_sums)
      : sums((Sum*)memory), columns((int*)(sums + (with_sums ? buckets : 0))), buckets(buckets),
        probes(probes) {}

  __device__ void clear(bool with_sums) const {
    for (int i = threadIdx.x; i < buckets; i += blockDim.x) {
      columns[i] = NO_COLUMN;
      if (with_sums) sums[i] = 0;
    }
  }

  // The first bucket on the column's path at which stop(bucket) holds, or -1.
  template <class Stop>
  __device__ int probe(int column, Stop stop) const {
    int bucket = __umulhi(column * 2654435761u, buckets);
    for (int i = 0; i < probes; ++i, bucket = bucket + 1 == buckets ? 0 : bucket + 1) {
      if (stop(bucket)) return bucket;
    }
    return -1;
  }

  __device__ int find(int column) const {
    return probe(column, [&](int bucket) { return columns[bucket] == column; });
  }

  // Buckets are never freed, so all products of one column succeed here or all fail.
  __device__ bool insert(int column, Sum value, bool with_sums, bool& is_new) const {
    const int found = probe(column, [&](int bucket) {
      const int holder = atomicCAS(columns + bucket, NO_COLUMN, column);
      is_new = holder == NO_COLUMN;
      return is_new || holder == column;
    });
    if (found >= 0 && with_sums) add(sums + found, value);
    return found >= 0;
  }
};

template <bool TWO_LEVELS>
__device__ inline void hash_rows(const Product& p) {
  __shared__ int n_listed;
  const bool writing = p.writing();
  const int overflow = p.scratch_bytes / (sizeof(int) + (writing ? sizeof(Sum) : 0));
  const Table first(shared_space(), p.buckets, TWO_LEVELS ? FIRST_LEVEL_PROBES : p.buckets,
                    writing);
  const Table second(workspace(p), overflow, overflow, writing);

  for (unsigned task = blockIdx.x; task < p.n_rows; task += gridDim.x) {
    const int row = p.row(task), at = writing ? p.c_begin[row] : 0;
    unsigned* list = (unsigned*)(TWO_LEVELS ? p.c_columns + at : first.columns + p.buckets);
    first.clear(writing);
    if (TWO_LEVELS) second.clear(writing);
    if (threadIdx.x == 0) n_listed = 0;
    __syncthreads();

    int own = 0, n;
    expand(p, row, [&](int, int column, Sum value) {
      bool is_new;
      if (!first.insert(column, value, writing, is_new) && TWO_LEVELS) {
        second.insert(column, value, writing, is_new);
      }
      own += is_new;
      if (is_new && writing) list[atomicAdd(&n_listed, 1)] = column;
    });
    sum_before(own, n);

    if (writing) {
      bitonic_sort(list, n);
      for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const int column = list[i], bucket = first.find(column);
        const bool overflowed = TWO_LEVELS && bucket < 0;
        p.write(at + i, column, overflowed ? second.sums[second.find(column)] : first.sums[bucket]);
      }
      __syncthreads();
    } else if (threadIdx.x == 0) {
      p.c_counts[row] = n;
    }
  }
}

extern "C" __global__ void __launch_bounds__(1024) accumulate(const Product p) {
  if (p.scratch) hash_rows<true>(p);
  else hash_rows<false>(p);
}
