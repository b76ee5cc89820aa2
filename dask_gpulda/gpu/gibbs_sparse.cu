// Collapsed Gibbs sampling for many topics, by rejection: exact, and rarely reading a whole row.
//
// A topic weighs (doc_topic + alpha) * phi, where phi = (word_topic + beta) / (topic_total + V beta).
// A word's *head* is its 32 topics of largest phi; `bound` is the largest phi outside it. The head
// and the token's own topic are weighed exactly. The rest, the tail, is overestimated by putting
// `bound` for phi. That leaves doc_topic + alpha, which is drawn from by picking another token of
// the document or the prior, and the pick is kept with probability phi / bound.
//
// A warp owns a piece and walks its tokens in order. A lane owns one topic of the head, and makes
// one of 32 trials at once; the first that succeeds is the draw. Shared memory holds the piece's
// topics and, where it fits, doc_topic. word_topic is only read here: `apply` changes it.
//
// Variants: COUNTS_IN_SHARED=0,1

#include "gibbs.cuh"

typedef unsigned short Topic;

constexpr int LONGEST_PIECE = 512;
constexpr int ROUNDS = 16;  // of 32 trials; after these the whole row is weighed

struct alignas(8) Head {
  int topic;
  float phi;
};

// Rounded the same way wherever it is computed, since it decides what is in the head.
__device__ __forceinline__ float phi_of(int count, float beta, float scale) {
  return __fmul_rn(__fadd_rn((float)count, beta), scale);
}

// A thread owns a topic.
extern "C" __global__ void freeze(const long long *topic_total, const float *alpha, float beta_sum,
                                  int n_topics, Terms *terms, float *scales) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= n_topics) return;
  terms[k] = topic_terms(topic_total[k], alpha[k], beta_sum);
  scales[k] = terms[k].scale;
}

// A warp owns a word. Each lane keeps the best few of its topics in order, and the warp then takes
// the best of all 32 times. A lane that runs out ends the head early, which loosens the bound.
extern "C" __global__ void find_heads(const int *__restrict__ word_topic, int n_words, int n_topics,
                                      const float *__restrict__ scales, float beta, Head *heads,
                                      float *bounds) {
  constexpr int KEPT = 5;
  long long word = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int lane = threadIdx.x % 32;
  if (word >= n_words) return;
  Head best[KEPT] = {};
#pragma unroll 8
  for (int k = lane; k < n_topics; k += 32) {
    Head entry = {k, phi_of(word_topic[word * n_topics + k], beta, scales[k])};
    if (entry.phi <= best[KEPT - 1].phi) continue;
#pragma unroll
    for (int i = 0; i < KEPT; i++)
      if (entry.phi > best[i].phi) {
        Head displaced = best[i];
        best[i] = entry, entry = displaced;
      }
  }
  Head mine = {};
  float bound;
  for (int rank = 0, taken = 0;; rank++) {
    bound = best[0].phi;
#pragma unroll
    for (int step = 16; step; step /= 2) bound = fmaxf(bound, __shfl_xor_sync(ALL, bound, step));
    int holder = __ffs(__ballot_sync(ALL, best[0].phi == bound)) - 1;
    if (rank == 32 || __shfl_sync(ALL, taken, holder) == KEPT - 1) break;
    int topic = __shfl_sync(ALL, best[0].topic, holder);
    if (lane == rank) mine = {topic, bound};
    if (lane == holder) {
      taken++;
#pragma unroll
      for (int i = 0; i + 1 < KEPT; i++) best[i] = best[i + 1];
    }
  }
  if (mine.phi <= bound) mine.phi = 0.f;  // ties with the bound belong to the tail
  heads[word * 32 + lane] = mine;
  if (lane == 0) bounds[word] = bound;
}

// A document's topic counts. For a long document `own` holds only this piece's changes.
struct DocTopic {
  short *own;
  const int *frozen;
  __device__ __forceinline__ int operator[](int k) const {
    return own[k] + (frozen ? frozen[k] : 0);
  }
};

// The first lane whose running sum passes `target`, or -1.
__device__ __forceinline__ int lane_at(float weight, float target) {
  float through = running_sum<32>(weight);
  return __ffs(__ballot_sync(ALL, weight > 0.f && through > target)) - 1;
}

// The plain draw over all topics, for the rare token whose trials all fail.
__device__ __noinline__ int draw_from_row(const int *row, DocTopic doc_topic, const Terms *terms,
                                          int n_topics, float beta, int old, float old_weight,
                                          float u) {
  auto weigh = [&](int k) {
    if (k == old) return old_weight;
    return (doc_topic[k] + terms[k].alpha) * phi_of(row[k], beta, terms[k].scale);
  };
  int lane = threadIdx.x % 32;
  float sum = 0.f;
  for (int k = lane; k < n_topics; k += 32) sum += weigh(k);
  float target = u * group_sum<32>(sum), through = running_sum<32>(sum);
  int chosen = lane_at(sum, target);
  if (chosen < 0) return old;
  target -= __shfl_sync(ALL, through - sum, chosen);
  for (int first = chosen; first < n_topics; first += 32 * 32) {
    int k = first + 32 * lane;
    float weight = k < n_topics ? weigh(k) : 0.f;
    int found = lane_at(weight, target);
    if (found >= 0) return first + 32 * found;
    target -= group_sum<32>(weight);
  }
  return old;
}

// A topic in proportion to alpha. `alpha_sums` holds its running sums, or is null if it is even.
__device__ __forceinline__ int draw_from_prior(const float *alpha_sums, int n_topics, Key key) {
  if (!alpha_sums) return below(key, n_topics);
  float target = uniform(key) * alpha_sums[n_topics - 1];
  int first = 0;
  for (int last = n_topics - 1; first < last;) {
    int middle = (first + last) / 2;
    if (alpha_sums[middle] > target) last = middle;
    else first = middle + 1;
  }
  return first;
}

extern "C" __global__ void __launch_bounds__(256, 5)
sample(const Piece *pieces, int first_piece, int end_piece, const int *__restrict__ words,
       const int *__restrict__ doc_start, const Topic *__restrict__ topics, Topic *drawn,
       const int *__restrict__ word_topic, const Head *__restrict__ heads,
       const float *__restrict__ bounds, const Terms *__restrict__ terms,
       const float *__restrict__ alphas, const float *__restrict__ scales,
       const float *__restrict__ alpha_sums, float alpha_sum, const int *long_counts,
       short *scratch, int first_word, int n_topics, float beta, Key key, long long first_row) {
  extern __shared__ __align__(16) unsigned char shared[];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, n_warps = blockDim.x / 32;
  int padded = (n_topics + 7) / 8 * 8, grid_warp = blockIdx.x * n_warps + warp;
  Topic *live = (Topic *)shared + warp * LONGEST_PIECE;
#if COUNTS_IN_SHARED
  short *own = (short *)shared + n_warps * LONGEST_PIECE + warp * padded;
#else
  short *own = scratch + (long long)grid_warp * padded;
#endif

  for (int index = first_piece + grid_warp; index < end_piece; index += gridDim.x * n_warps) {
    Piece piece = pieces[index];
    int first_token = doc_start[piece.doc], n_others = doc_start[piece.doc + 1] - first_token - 1;
    bool is_long = piece.long_row >= 0;
    DocTopic doc_topic = {own, is_long ? long_counts + (long long)piece.long_row * n_topics : 0};
    for (int i = lane; i < padded / 8; i += 32) ((uint4 *)own)[i] = make_uint4(0, 0, 0, 0);
    for (int i = lane; i < piece.end - piece.start; i += 32) live[i] = topics[piece.start + i];
    __syncwarp();
    if (!is_long)
      for (int i = lane; i <= n_others; i += 32) {
        int topic = topics[first_token + i];
        atomicAdd((unsigned *)own + topic / 2, 1u << topic % 2 * 16);
      }
    __syncwarp();

    Key doc_key = subkey(key, first_row + piece.doc);
    for (int lot = piece.start; lot < piece.end; lot += 32) {
      // Each lane fetches what one of the next 32 tokens needs.
      int my_token = min(lot + lane, piece.end - 1);
      int my_word = words[my_token] - first_word, my_old = topics[my_token];
      Terms my_terms = terms[my_old];
      int my_count = word_topic[(long long)my_word * n_topics + my_old];
      float my_phi = phi_of(my_count - 1, beta, my_terms.scale_without), my_bound = bounds[my_word];
      Head next_head = heads[(long long)__shfl_sync(ALL, my_word, 0) * 32 + lane];

      for (int turn = 0; turn < min(32, piece.end - lot); turn++) {
        int token = lot + turn, old = __shfl_sync(ALL, my_old, turn);
        const int *row = word_topic + (long long)__shfl_sync(ALL, my_word, turn) * n_topics;
        float bound = __shfl_sync(ALL, my_bound, turn);
        Head head = next_head;
        next_head = heads[(long long)__shfl_sync(ALL, my_word, min(turn + 1, 31)) * 32 + lane];

        float old_weight = (doc_topic[old] - 1 + my_terms.alpha) * my_phi;
        old_weight = __shfl_sync(ALL, old_weight, turn);
        float weight = (doc_topic[head.topic] + alphas[head.topic]) * head.phi;
        if (head.topic == old) weight = 0.f;
        float through = old_weight + running_sum<32>(weight);
        float exact = __shfl_sync(ALL, through, 31);
        float with_doc = fmaf(bound, n_others, exact), total = fmaf(bound, alpha_sum, with_doc);

        Key token_key = subkey(doc_key, token - first_token);
        int topic = -1;
        for (int round = 0; round < ROUNDS && topic < 0; round++) {
          Key trial = subkey(token_key, round * 32 + lane);
          float target = uniform(trial) * total;
          unsigned settled = __ballot_sync(ALL, target < exact);
          int pick = -1;
          if (!(settled << (31 - lane))) {  // no trial up to this one has succeeded yet
            Key second = subkey(trial, 0);
            if (target < with_doc) {
              int other = first_token + below(second, n_others);
              other += other >= token;
              pick = other >= piece.start && other < piece.end ? live[other - piece.start]
                                                               : topics[other];
            } else {
              pick = draw_from_prior(alpha_sums, n_topics, second);
            }
            float phi = phi_of(row[pick], beta, scales[pick]);
            if (pick == old || phi > bound || uniform(trial << 24) * bound >= phi) pick = -1;
          }
          int winner = __ffs(settled | __ballot_sync(ALL, pick >= 0)) - 1;
          if (winner < 0) continue;
          if (settled >> winner & 1) {
            target = __shfl_sync(ALL, target, winner);
            int at = __ffs(__ballot_sync(ALL, weight > 0.f && through > target)) - 1;
            topic = __shfl_sync(ALL, head.topic, at & 31);
            if (target < old_weight || at < 0) topic = old;
          } else {
            topic = __shfl_sync(ALL, pick, winner);
          }
        }
        if (topic < 0)
          topic = draw_from_row(row, doc_topic, terms, n_topics, beta, old, old_weight,
                                uniform(token_key));
        __syncwarp();
        if (lane == 0) own[old]--, own[topic]++, live[token - piece.start] = topic;
        __syncwarp();
      }
    }
    for (int i = lane; i < piece.end - piece.start; i += 32) drawn[piece.start + i] = live[i];
    __syncwarp();
  }
}

// A warp owns a piece, and a lane one token at a time. Changes to the first topics' totals are
// summed in shared memory, since with few topics every thread would queue for the same addresses.
extern "C" __global__ void apply(const Piece *pieces, int first_piece, int end_piece,
                                 const int *words, Topic *topics, const Topic *drawn,
                                 int *word_topic, long long *topic_total, int *long_counts,
                                 int first_word, int n_topics) {
  constexpr int NEAR = 10240;
  __shared__ int near[NEAR];
  int n_near = min(n_topics, NEAR), n_warps = blockDim.x / 32;
  for (int k = threadIdx.x; k < n_near; k += blockDim.x) near[k] = 0;
  __syncthreads();
  for (int index = first_piece + blockIdx.x * n_warps + threadIdx.x / 32; index < end_piece;
       index += gridDim.x * n_warps) {
    Piece piece = pieces[index];
    for (int token = piece.start + threadIdx.x % 32; token < piece.end; token += 32) {
      int old = topics[token], topic = drawn[token];
      if (topic == old) continue;
      topics[token] = topic;
      int *row = word_topic + (long long)(words[token] - first_word) * n_topics;
      auto move = [&](int k, int change) {
        atomicAdd(row + k, change);
        if (k < NEAR) atomicAdd(near + k, change);
        else add_to_total(topic_total + k, change);
        if (piece.long_row >= 0)
          atomicAdd(long_counts + (long long)piece.long_row * n_topics + k, change);
      };
      move(old, -1), move(topic, 1);
    }
  }
  __syncthreads();
  for (int k = threadIdx.x; k < n_near; k += blockDim.x) add_to_total(topic_total + k, near[k]);
}
