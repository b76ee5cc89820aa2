// Collapsed Gibbs sampling that weighs every topic for every token, for up to 128 topics.
//
// A group of LANES lanes owns a piece and walks its tokens in order; a lane owns 16 topics. Shared
// memory holds each group's doc_topic, and the weights (doc_topic + alpha) / (topic_total + V beta)
// made from it. Rows are read from a 16-bit snapshot taken at the start of the batch, which halves
// the traffic and leaves word_topic free to take the changes at once, by integer atomics.
//
// With ROWS, each document has a prior of its own, which shared memory holds too.
// Variants: LANES=1,2,4,8 ROWS=0,1

#include "gibbs.cuh"
#include "prior_rows.cuh"

constexpr int THREADS = 128, GROUPS = THREADS / LANES, WIDTH = 16 * LANES;

typedef unsigned char Topic;

// The snapshot holds count / 65536 as a half float: exact up to 2,048, within 0.05% up to 2^31.
constexpr float UNIT = 0x1p-16f;

__device__ __forceinline__ unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// A lane's topics come in fours, LANES fours apart, so that a group reads its weights without bank
// conflicts. The snapshot pairs those fours, so that a lane reads its counts in two 16-byte loads.
__device__ __forceinline__ int topic_of(int lane, int place) {
  return place / 4 * 4 * LANES + 4 * lane + place % 4;
}

__device__ __forceinline__ int column_of(unsigned topic) {
  unsigned four = topic / (4 * LANES), lane = topic / 4 % LANES;
  return four / 2 * 8 * LANES + 8 * lane + four % 2 * 4 + topic % 4;
}

// A thread owns four topics of one word. The grid also freezes the topics' factors and the counts
// of the long documents.
extern "C" __global__ void __launch_bounds__(256)
snapshot(const int *word_topic, int n_words, int n_topics, unsigned short *rows,
         const long long *topic_total, const float *alpha, float beta_sum, Factors *factors,
         const int *long_counts, int *long_frozen, long long n_long) {
  long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  long long n_threads = (long long)gridDim.x * blockDim.x;
  for (long long i = thread; i < n_long; i += n_threads) long_frozen[i] = long_counts[i];
  for (long long k = thread; k < WIDTH; k += n_threads)
    factors[k] = k < n_topics ? topic_factors(topic_total[k], alpha[k], beta_sum) : Factors{};

  long long word = thread / (WIDTH / 4);
  int first = thread % (WIDTH / 4) * 4;
  if (word >= n_words) return;
  unsigned halves[4];
#pragma unroll
  for (int i = 0; i < 4; i++)
    halves[i] = first + i < n_topics ? to_half(word_topic[word * n_topics + first + i] * UNIT) : 0;
  *(uint2 *)(rows + word * WIDTH + column_of(first)) =
      make_uint2(halves[0] | halves[1] << 16, halves[2] | halves[3] << 16);
}

struct Row {
  uint4 half[2];
};

__device__ __forceinline__ Row load_row(const unsigned short *rows, int word, int lane) {
  const uint4 *row = (const uint4 *)(rows + (long long)word * WIDTH);
  return {{__ldg(row + lane), __ldg(row + LANES + lane)}};
}

// One topic for each group, in proportion to (row + beta) * weights. Rounding can pick a padding
// or a forbidden topic, which weigh nothing; the caller checks.
__device__ __forceinline__ int draw(const Row &row, float beta, const float *weights, float u,
                                    int lane) {
  float running[16], sum = 0.f;
#pragma unroll
  for (int four = 0; four < 4; four++) {
    float4 weight = ((const float4 *)weights)[four * LANES + lane];
    uint4 half = row.half[four / 2];
    unsigned low = four % 2 ? half.z : half.x, high = four % 2 ? half.w : half.y;
    running[4 * four + 0] = sum = fmaf(from_half(low) + beta, weight.x, sum);
    running[4 * four + 1] = sum = fmaf(from_half(low >> 16) + beta, weight.y, sum);
    running[4 * four + 2] = sum = fmaf(from_half(high) + beta, weight.z, sum);
    running[4 * four + 3] = sum = fmaf(from_half(high >> 16) + beta, weight.w, sum);
  }
  float through = running_sum<LANES>(sum);
  float target = u * __shfl_sync(ALL, through, LANES - 1, LANES);
  float rest = target - (through - sum);

  // Bisection by selects, which keeps `running` in registers.
  int place = 0;
#pragma unroll
  for (int level = 0; level < 4; level++) {
    int step = 8 >> level;
    bool past = running[step - 1] <= rest;
    place += past ? step : 0;
#pragma unroll
    for (int i = 0; i < 7; i++)
      if (i < step - 1) running[i] = past ? running[i + step] : running[i];
  }
  unsigned passed = __ballot_sync(ALL, through <= target) >> (threadIdx.x % 32 - lane);
  int chosen = __popc(passed & ((1u << (LANES - 1)) - 1));
  return __shfl_sync(ALL, topic_of(lane, place), chosen, LANES);
}

// A document's counts may be kept between launches, in 16 bits and in the order of a snapshot's row.
// Until it has first been sampled, all their bits are set.
__device__ __forceinline__ bool is_counted(const Row &kept) { return kept.half[0].x != ~0u; }

__device__ __forceinline__ void widen_counts(const Row &kept, int *doc_topic, int lane) {
#pragma unroll
  for (int four = 0; four < 4; four++) {
    uint4 half = kept.half[four / 2];
    unsigned low = four % 2 ? half.z : half.x, high = four % 2 ? half.w : half.y;
    ((uint4 *)doc_topic)[four * LANES + lane] = {low & 0xffff, low >> 16, high & 0xffff, high >> 16};
  }
}

__device__ __forceinline__ void keep_counts(const int *doc_topic, uint4 *kept, int lane) {
#pragma unroll
  for (int half = 0; half < 2; half++) {
    uint4 a = ((const uint4 *)doc_topic)[2 * half * LANES + lane];
    uint4 b = ((const uint4 *)doc_topic)[(2 * half + 1) * LANES + lane];
    kept[half * LANES + lane] = {a.x | a.y << 16, a.z | a.w << 16, b.x | b.y << 16, b.z | b.w << 16};
  }
}

// `kept` is null, or has a row for each document, which is used unless the document is long.
// `hot_places` is null, or as in hot_rows.py.
extern "C" __global__ void __launch_bounds__(THREADS, 8)
sample(const Piece *pieces, int first_piece, int end_piece, const int *__restrict__ words,
       const int *doc_start, Topic *topics, const unsigned short *rows, const Factors *all_factors,
       const int *long_frozen, int *long_counts, unsigned short *kept, int *word_topic,
       const unsigned char *hot_places, int *hot_changes, long long *topic_total, int first_word,
       int n_topics, float beta, Key key, long long first_row, const RowPrior prior) {
  // Without the padding, the groups that share a load would all start in the same bank.
  constexpr int STRIDE = WIDTH + (LANES < 8 ? 4 * LANES : 0);
  __shared__ __align__(16) float all_weights[GROUPS * STRIDE], scales[WIDTH];
  __shared__ __align__(16) float all_alphas[ROWS ? GROUPS * STRIDE : WIDTH];
  __shared__ __align__(16) int all_doc_topic[GROUPS * STRIDE];
  __shared__ int total_change[WIDTH];
  __shared__ Factors factors[WIDTH];

  int group = threadIdx.x / LANES, lane = threadIdx.x % LANES;
  float *weights = all_weights + group * STRIDE, *alphas = all_alphas + ROWS * group * STRIDE;
  int *doc_topic = all_doc_topic + group * STRIDE;
  int index = first_piece + blockIdx.x * GROUPS + group;
  Piece piece = index < end_piece ? pieces[index] : Piece{0, 0, 0, -1};
  int first_token = doc_start[piece.doc];
  long long long_row = (long long)piece.long_row * n_topics;
  bool is_short = long_row < 0 && index < end_piece;

  // The group takes LANES tokens at a time, one to a lane, and fetches the next lot meanwhile.
  int token = piece.start + lane;
  int word = token < piece.end ? words[token] - first_word : 0;
  int old = token < piece.end ? topics[token] : 0;

  Row counts = kept && is_short ? load_row(kept, piece.doc, lane) : Row{};
  bool counted = kept && is_counted(counts);
  for (int k = threadIdx.x; k < WIDTH; k += THREADS) {
    Factors topic = factors[k] = all_factors[k];
    scales[k] = topic.scale, total_change[k] = 0;
    if (!ROWS) alphas[k] = topic.alpha;
  }
  int row_word = __shfl_sync(ALL, word, 0, LANES);
  widen_counts(counted ? counts : Row{}, doc_topic, lane);
  Row row = load_row(rows, row_word, lane);
  __syncthreads();
  if (long_row >= 0)
    for (int k = lane; k < n_topics; k += LANES) doc_topic[k] = long_frozen[long_row + k];
  if (is_short && !counted)
    PieceThreads{lane, LANES}.each_topic(
        topics + first_token, doc_start[piece.doc + 1] - first_token, (Topic *)nullptr,
        [&](int topic) { atomicAdd(doc_topic + topic, 1); });
  if (ROWS) {
    Entries entries = prior.of(piece.doc);
    for (int k = lane; k < WIDTH; k += LANES)
      alphas[k] = k < n_topics ? prior.alpha(entries, k, n_topics) : 0.f;
  }
  __syncwarp();
  auto alpha = [&](int k) { return ROWS ? alphas[k] : factors[k].alpha; };
#pragma unroll
  for (int four = lane; four < 4 * LANES; four += LANES) {
    int4 n = ((const int4 *)doc_topic)[four];
    float4 a = ((const float4 *)alphas)[four], s = ((const float4 *)scales)[four];
    ((float4 *)weights)[four] = {(n.x + a.x) * s.x, (n.y + a.y) * s.y, (n.z + a.z) * s.z,
                                 (n.w + a.w) * s.w};
  }
  __syncwarp();

  Key doc_key = subkey(key, first_row + piece.doc);
  // The warp's first piece is its longest.
  for (int left = __shfl_sync(ALL, piece.end - piece.start, 0); left > 0;
       left -= LANES, token += LANES) {
    bool more = token + LANES < piece.end;
    int next_word = more ? words[token + LANES] - first_word : 0;
    int next_old = more ? topics[token + LANES] : 0;

    // The row is shared, so a token leaves it by way of its topic's weight.
    Factors own = factors[old];
    own.alpha = alpha(old);
    float count = from_half(__ldg(rows + (long long)word * WIDTH + column_of(old))) / UNIT;
    float scale_without = own.scale_without * __fdividef(count - 1.f + beta, count + beta);
    float u = uniform(subkey(doc_key, token - first_token));
    int topic = old;

#pragma unroll 8
    for (int turn = 0; turn < LANES; turn++) {
      if (turn && turn % 2 == 0 && turn >= left) break;
      Row current = row;
      int ahead = __shfl_sync(ALL, turn + 1 < LANES ? word : next_word, (turn + 1) % LANES, LANES);
      if (ahead != row_word) row = load_row(rows, row_word = ahead, lane);

      bool mine = lane == turn && token < piece.end;
      float share = 0.f;
      if (mine) {
        share = --doc_topic[old] + own.alpha;
        weights[old] = share * scale_without;
      }
      __syncwarp();
      int drawn = draw(current, beta * UNIT, weights, __shfl_sync(ALL, u, turn, LANES), lane);
      __syncwarp();
      if (mine) {
        if (ROWS ? alpha(drawn) > 0.f : drawn < n_topics) topic = drawn;
        weights[old] = share * own.scale;
        weights[topic] = (++doc_topic[topic] + alpha(topic)) * factors[topic].scale;
      }
      __syncwarp();
    }
    if (topic != old) {
      topics[token] = topic;
      int *changed = word_topic + (long long)word * n_topics;
      if (int place = hot_places ? __ldg(hot_places + word) : 0)
        changed = hot_changes + ((place - 1) * HOT_COPIES + blockIdx.x % HOT_COPIES) * n_topics;
      atomicAdd(changed + old, -1);
      atomicAdd(changed + topic, 1);
      atomicAdd(total_change + old, -1);
      atomicAdd(total_change + topic, 1);
    }
    word = next_word, old = next_old;
  }

  if (kept && is_short) keep_counts(doc_topic, (uint4 *)(kept + (long long)piece.doc * WIDTH), lane);
  if (long_row >= 0)
    for (int k = lane; k < n_topics; k += LANES)
      if (int change = doc_topic[k] - long_frozen[long_row + k])
        atomicAdd(long_counts + long_row + k, change);
  __syncthreads();
  for (int k = threadIdx.x; k < n_topics; k += THREADS)
    add_to_total(topic_total + k, total_change[k]);
}
