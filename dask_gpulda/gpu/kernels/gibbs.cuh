// What the dense and the sparse Gibbs kernel share. pieces.py explains batches and pieces.

#include "random.cuh"
#include "warp.cuh"

struct alignas(16) Piece {
  int doc, start, end, long_row;
};

// A topic's part in the conditional, fixed for one batch.
struct alignas(16) Terms {
  float alpha;
  float scale;          // 1 / total
  float scale_without;  // the same, without one of the topic's own tokens
  float total;          // topic_total + V beta
};

__device__ __forceinline__ Terms topic_terms(long long total, float alpha, float beta_sum) {
  float others = total > 0 ? (float)(total - 1) : 0.f;
  return {alpha, 1.f / (total + beta_sum), 1.f / (others + beta_sum), total + beta_sum};
}

__device__ __forceinline__ void add_to_total(long long *total, int change) {
  if (change) atomicAdd((unsigned long long *)total, (unsigned long long)(long long)change);
}
