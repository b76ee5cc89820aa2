// Checks bare counts and adds them up, with the results of cpu/scan.py. A warp owns a document, and
// its lanes take the cells in turn. A thread block sums its warps' totals in shared memory.
//
// Variants: COUNT=int32,int64,float32,float64

#include "random.cuh"
#include "warp.cuh"

#pragma constants dask_gpulda.base.cells: FEWEST_HASHED_WORDS

typedef int int32;
typedef long long int64;
typedef float float32;
typedef double float64;

struct Totals {
  Key fingerprint;
  double weight;
  // The bits of a double that is not negative, which are in the order of its value.
  unsigned long long fraction;
  unsigned long long faults;
};

template <typename T> __device__ __forceinline__ T sum_of_lanes(T value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(ALL, value, step);
  return value;
}

// What a document's hash is multiplied by, so that the fingerprint depends on the rows' order.
__device__ __forceinline__ Key place_value(long long doc) {
  Key power = 1;
  for (Key base = GOLDEN; doc; doc /= 2, base *= base)
    if (doc % 2) power *= base;
  return power;
}

extern "C" __global__ void __launch_bounds__(256)
add_up(const long long *starts, const int *words, const COUNT *counts, long long first_doc,
       int n_docs, int n_words, int n_hashed, double largest_count, long long *lengths,
       unsigned long long *frequency, unsigned long long *documents, Key *hashes, Totals *totals) {
  __shared__ Totals here;
  if (threadIdx.x == 0) here = Totals{};
  __syncthreads();

  int lane = threadIdx.x % 32;
  long long doc = (long long)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  if (doc < n_docs) {
    Key content = 0, hashed = 0;
    int n_distinct = 0;
    long long length = 0;
    double weight = 0;
    for (long long cell = starts[doc] + lane; cell < starts[doc + 1]; cell += 32) {
      double count = counts[cell];
      int word = words[cell];
      // NaN fails both comparisons.
      if (!(count >= 0 && count <= largest_count) || word < 0 || word >= n_words) {
        atomicAdd(&totals->faults, 1ull);
      } else if (count > 0) {
        long long tokens = ceil(count);
        Key bits = __double_as_longlong(count);
        content += subkey(bits, word);
        length += tokens;
        weight += count;
        atomicAdd(frequency + word, (unsigned long long)tokens);
        atomicAdd(documents + word, 1ull);
        if (tokens != count) atomicMax(&here.fraction, bits);
        float short_count = counts[cell];
        if (short_count > 0 && word < n_hashed) {
          hashed += subkey(__float_as_uint(short_count), word);
          n_distinct += 1;
        }
      }
    }
    content = sum_of_lanes(content);
    hashed = sum_of_lanes(hashed);
    n_distinct = sum_of_lanes(n_distinct);
    length = sum_of_lanes(length);
    weight = sum_of_lanes(weight);
    if (lane == 0) {
      lengths[first_doc + doc] = length;
      hashes[first_doc + doc] = n_distinct >= FEWEST_HASHED_WORDS ? subkey(hashed, 0) : 0;
      atomicAdd(&here.fingerprint, subkey(content, 0) * place_value(first_doc + doc));
      atomicAdd(&here.weight, weight);
    }
  }

  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(&totals->fingerprint, here.fingerprint);
    atomicAdd(&totals->weight, here.weight);
    atomicMax(&totals->fraction, here.fraction);
  }
}
