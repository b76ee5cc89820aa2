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

// The threads that work on one piece, of which this is the one of `rank`.
struct PieceThreads {
  int rank, size;

  // Calls visit(index, value) for each of `n` values. Several loads are under way before the first
  // is used.
  template <int AT_ONCE, class T, class Visit>
  __device__ __forceinline__ void each(const T *values, int n, Visit visit) const {
#pragma unroll 1
    for (int first = rank; first < n; first += AT_ONCE * size) {
      T loaded[AT_ONCE];
#pragma unroll
      for (int i = 0, at = first; i < AT_ONCE; i++, at += size)
        if (at < n) loaded[i] = values[at];
#pragma unroll
      for (int i = 0, at = first; i < AT_ONCE; i++, at += size)
        if (at < n) visit(at, loaded[i]);
    }
  }

  template <class From, class To>
  __device__ __forceinline__ void copy(const From *from, To *to, int n) const {
    each<4>(from, n, [&](int at, From value) { to[at] = value; });
  }

  // Calls add(topic) for each of `n` topics, which are loaded in aligned quads, and singly on
  // either side of those. They are also stored at `copy`, which is null or has the same alignment.
  template <class T, class Add>
  __device__ __forceinline__ void each_topic(const T *topics, int n, T *copy, Add add) const {
    constexpr unsigned IN_QUAD = 16 / sizeof(T), IN_WORD = 4 / sizeof(T);
    int n_before = min(n, int(-(Key)topics % 16 / sizeof(T))), n_quads = (n - n_before) / IN_QUAD;
    each<3>((const uint4 *)(topics + n_before), n_quads, [&](int at, uint4 quad) {
      if (copy) ((uint4 *)(copy + n_before))[at] = quad;
      unsigned words[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
      for (int j = 0; j < IN_QUAD; j++) add((T)(words[j / IN_WORD] >> j % IN_WORD * 8 * sizeof(T)));
    });
    int in_quads = n_quads * IN_QUAD;
#pragma unroll 1
    for (int single = rank; single < n - in_quads; single += size) {
      int at = single < n_before ? single : single + in_quads;
      T topic = topics[at];
      if (copy) copy[at] = topic;
      add(topic);
    }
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
