// What the dense and the sparse Gibbs kernel share. sampling/batches.py explains batches and
// pieces.

#include "random.cuh"
#include "warp.cuh"

#pragma constants dask_gpulda.sampling.batches: HOT_COPIES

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

// Threads of `rank` 0 to `n_threads` - 1 call add(topic) for each token from `start` to `end`. They
// load aligned quads, several at once, so that a whole document takes one trip to memory. The last
// of all `n_tokens` may not fill a quad, and are loaded singly.
template <class T, class Add>
__device__ __forceinline__ void each_topic(const T *topics, int n_tokens, int start, int end,
                                           int rank, int n_threads, Add add) {
  constexpr int IN_QUAD = 16 / sizeof(T), IN_WORD = 4 / sizeof(T), AT_ONCE = 3;
  int in_quads = n_tokens - int((unsigned long long)(topics + n_tokens) % 16 / sizeof(T));
#pragma unroll 1
  for (int token = max(start, in_quads) + rank; token < end; token += n_threads) add(topics[token]);
  int skipped = (unsigned long long)(topics + start) % 16 / sizeof(T);
  int length = min(end, in_quads) - start;
  const uint4 *quads = (const uint4 *)(topics + start - skipped);
#pragma unroll 1
  for (int first = rank; first * IN_QUAD - skipped < length; first += AT_ONCE * n_threads) {
    uint4 loaded[AT_ONCE];
#pragma unroll
    for (int i = 0, quad = first; i < AT_ONCE; i++, quad += n_threads)
      if (quad * IN_QUAD - skipped < length) loaded[i] = quads[quad];
#pragma unroll
    for (int i = 0, quad = first; i < AT_ONCE; i++, quad += n_threads) {
      int position = quad * IN_QUAD - skipped;
      if (position >= length) break;
      unsigned words[] = {loaded[i].x, loaded[i].y, loaded[i].z, loaded[i].w};
#pragma unroll
      for (int j = 0; j < IN_QUAD; j++)
        if ((unsigned)(position + j) < length)
          add((T)(words[j / IN_WORD] >> j % IN_WORD * 8 * sizeof(T)));
    }
  }
}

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
