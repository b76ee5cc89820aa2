// The passes around the sparse kernel: `freeze` and `find_heads` make what it reads (heads.cuh)
// before a batch, and `apply` takes in what it drew.

#include "heads.cuh"

constexpr int WARPS = 4;

// Counts how many values lie just under each possible bound. Bin b ends at the bound whose leading
// bits are b, and no phi is above 1.
struct Histogram {
  static constexpr int BINS = 1024, LANE_BINS = BINS / 32;
  // A lane's bins are padded, so that the lanes sum theirs without bank conflicts.
  int counts[32][LANE_BINS + 1];

  __device__ __forceinline__ void clear(int lane) {
    for (int i = 0; i < LANE_BINS; i++) counts[lane][i] = 0;
  }

  __device__ __forceinline__ void add(float phi) {
    unsigned bin = min(__float_as_uint(round_bound_up(phi)) >> BOUND_SHIFT, BINS - 1);
    atomicAdd(&counts[bin / LANE_BINS][bin % LANE_BINS], 1);
  }

  // The least bound that at most `room` of the values pass. A whole warp calls this.
  __device__ __forceinline__ float least_bound(int room, int lane) const {
    // The highest bins go to the first lanes, so that running sums count the values from the top.
    int in_row = 0;
    for (int i = 0; i < LANE_BINS; i++) in_row += counts[31 - lane][i];
    int through = running_sum<32>(in_row);
    int full_rows = __popc(__ballot_sync(ALL, through <= room));
    if (full_rows == 32) return 0.f;
    room -= __shfl_sync(ALL, through - in_row, full_rows);
    through = running_sum<32>(counts[31 - full_rows][31 - lane]);
    int full_bins = LANE_BINS * full_rows + __popc(__ballot_sync(ALL, through <= room));
    return __uint_as_float((BINS - 1 - full_bins) << BOUND_SHIFT);
  }
};

// One thread block, in which a thread owns a topic at a time. It also finds `least_bound`, which
// few topics pass without a count. Starting from that, most words need no histogram of their own.
extern "C" __global__ void __launch_bounds__(1024)
freeze(const long long *topic_total, const float *alpha, float beta, float beta_sum, int n_topics,
       OwnTopic *own_topics, float *scales, unsigned short *unseen_row, float *most_unseen,
       float *least_bound) {
  __shared__ Histogram unseen;
  __shared__ unsigned most;
  if (threadIdx.x < 32) unseen.clear(threadIdx.x);
  if (threadIdx.x == 0) most = 0;
  __syncthreads();
  for (int k = threadIdx.x; k < n_topics; k += blockDim.x) {
    long long total = max(topic_total[k], 0ll);
    own_topics[k] = {alpha[k], max(total - 1, 0ll) + beta_sum};
    scales[k] = 1.f / (total + beta_sum);
    unsigned narrow = unseen_row[k] = narrow_phi(beta * scales[k]);
    unseen.add(widen_phi(narrow));
    atomicMax(&most, narrow);
  }
  __syncthreads();
  if (threadIdx.x >= 32) return;
  float bound = unseen.least_bound(HEAD_ENTRIES / 2, threadIdx.x);
  if (threadIdx.x) return;
  *least_bound = bound;
  *most_unseen = widen_phi(most);
}

// The topics of a row that pass a bound, in order, as far as there is room. An item is a topic in
// its high half and its phi, as the snapshot has it, in its low.
struct Found {
  unsigned *items;
  int size;

  __device__ __forceinline__ void offer(int topic, unsigned narrow, bool passes) {
    unsigned taken = __ballot_sync(ALL, passes);
    int place = size + __popc(taken & ((1u << threadIdx.x % 32) - 1));
    if (passes && place < HEAD_ENTRIES) items[place] = topic << 16 | narrow;
    size += __popc(taken);
  }
};

// Calls visit(topic, value) for each of a row's values, a lane to a topic. Every lane is called
// equally often, past the row's end with 0. Several loads are under way before the first is used.
template <class T, class Visit>
__device__ __forceinline__ void each_in_row(const T *row, int n_topics, Visit visit) {
  constexpr int AT_ONCE = 8;
  for (int first = threadIdx.x % 32; first - threadIdx.x % 32 < n_topics; first += 32 * AT_ONCE) {
    T values[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++)
      values[i] = first + 32 * i < n_topics ? row[first + 32 * i] : 0;
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) visit(first + 32 * i, values[i]);
  }
}

// A warp owns a word. Shared memory holds the topics that it has found, and its histogram.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
find_heads(const int *word_topic, int n_words, int n_topics, unsigned topic_mask,
           const float *__restrict__ scales, const float *alpha, float beta,
           const float *least_bound, unsigned short *snapshot, unsigned *marks, uint4 *heads) {
  __shared__ unsigned all_items[WARPS][HEAD_ENTRIES];
  __shared__ Histogram histograms[WARPS];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  long long word = blockIdx.x * WARPS + warp;
  if (word >= n_words) return;
  unsigned short *row = snapshot + word * n_topics;
  unsigned *row_marks = marks + word * ((n_topics + 31) / 32);
  float bound = *least_bound;
  Found found = {all_items[warp], 0};

  each_in_row(word_topic + word * n_topics, n_topics, [&](int k, int count) {
    unsigned narrow = narrow_phi((count + beta) * __ldg(scales + min(k, n_topics - 1)));
    unsigned nonzero = __ballot_sync(ALL, count);
    if (k < n_topics) row[k] = narrow;
    if (marks && k < n_topics && lane == 0) row_marks[k / 32] = nonzero;
    found.offer(k, narrow, k < n_topics && widen_phi(narrow) > bound);
  });
  if (found.size > HEAD_ENTRIES) {
    Histogram &histogram = histograms[warp];
    histogram.clear(lane);
    __syncwarp();
    each_in_row(row, n_topics, [&](int k, unsigned narrow) {
      if (k < n_topics && widen_phi(narrow) > bound) histogram.add(widen_phi(narrow));
    });
    __syncwarp();
    bound = histogram.least_bound(HEAD_ENTRIES, lane);
    found.size = 0;
    each_in_row(row, n_topics, [&](int k, unsigned narrow) {
      found.offer(k, narrow, k < n_topics && widen_phi(narrow) > bound);
    });
  }
  __syncwarp();

  if (lane >= SECTIONS) return;
  Section section = {};
  float prior_sum = 0.f;
#pragma unroll
  for (int i = 0; i < ENTRIES; i++) {
    int place = i * SECTIONS + lane;
    if (place >= found.size) break;
    unsigned topic = found.items[place] >> 16;
    float excess = widen_phi(found.items[place] & 0xffff) - bound;
    section.entries[i] = make_entry(topic, excess, topic_mask);
    prior_sum = fmaf(alpha[topic], excess_of(section.entries[i]), prior_sum);
  }
  section.header = make_header(prior_sum, bound);
#pragma unroll
  for (int i = 0; i < QUADS; i++) heads[(word * QUADS + i) * SECTIONS + lane] = section.quads[i];
}

// Takes a batch's draws into what it read as frozen. A group of `lanes` owns a piece, and a lane one
// token at a time. Changes to the first topics' totals are summed in shared memory, since with few topics
// every thread would queue for the same addresses.
extern "C" __global__ void __launch_bounds__(512)
apply(const Piece *pieces, int n_pieces, void *all_topics, const void *all_drawn, int topic_bytes,
      long long *topic_total, int *long_counts, int n_topics, int lanes) {
  constexpr int NEAR = 10240, AT_ONCE = 4;
  __shared__ int near[NEAR];
  Topics topics = {all_topics, topic_bytes}, drawn = {(void *)all_drawn, topic_bytes};
  int n_near = min(n_topics, NEAR), n_groups = blockDim.x / lanes;
  for (int k = threadIdx.x; k < n_near; k += blockDim.x) near[k] = 0;
  __syncthreads();
  for (int index = blockIdx.x * n_groups + threadIdx.x / lanes; index < n_pieces;
       index += gridDim.x * n_groups) {
    Piece piece = pieces[index];
    auto move = [&](int k, int change) {
      if (k < NEAR) atomicAdd(near + k, change);
      else add_to_total(topic_total + k, change);
      if (piece.long_row >= 0)
        atomicAdd(long_counts + (long long)piece.long_row * n_topics + k, change);
    };
    for (int first = piece.start + threadIdx.x % lanes; first < piece.end;
         first += lanes * AT_ONCE) {
      int before[AT_ONCE] = {}, after[AT_ONCE] = {};
#pragma unroll
      for (int i = 0, token = first; i < AT_ONCE; i++, token += lanes)
        if (token < piece.end) before[i] = topics[token], after[i] = drawn[token];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        if (before[i] == after[i]) continue;
        topics.set(first + lanes * i, after[i]);
        move(before[i], -1);
        move(after[i], 1);
      }
    }
  }
  __syncthreads();
  for (int k = threadIdx.x; k < n_near; k += blockDim.x) add_to_total(topic_total + k, near[k]);
}
