// What the dense and the sparse Gibbs kernel share. sampling/batches.py explains batches and
// pieces.

#include "random.cuh"
#include "warp.cuh"

typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned uint32;

// A topic for each token, in one byte or two.
struct Topics {
  void *all;
  int bytes;

  __device__ __forceinline__ int operator[](int token) const {
    return bytes == 1 ? ((const uint8 *)all)[token] : ((const uint16 *)all)[token];
  }

  __device__ __forceinline__ void set(int token, int topic) const {
    if (bytes == 1) ((uint8 *)all)[token] = topic;
    else ((uint16 *)all)[token] = topic;
  }
};

struct alignas(16) Piece {
  int doc, start, end, long_row;
};

// A topic's part in the conditional, fixed for one batch.
struct alignas(16) Factors {
  float alpha;
  float scale;          // 1 / total
  float scale_without;  // the same, without one of the topic's own tokens
  float total;          // topic_total + V beta
};

__device__ __forceinline__ Factors topic_factors(long long total, float alpha, float beta_sum) {
  total = max(total, 0ll);
  float others = total > 0 ? (float)(total - 1) : 0.f;
  return {alpha, 1.f / (total + beta_sum), 1.f / (others + beta_sum), total + beta_sum};
}

__device__ __forceinline__ void add_to_total(long long *total, int change) {
  if (change) atomicAdd((unsigned long long *)total, (unsigned long long)(long long)change);
}
