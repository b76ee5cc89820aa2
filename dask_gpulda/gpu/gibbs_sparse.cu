// Collapsed Gibbs sampling for many topics, by rejection, which rarely reads a whole row.
//
// A topic weighs (doc_topic + alpha) phi, where phi = (word_topic + beta) / (topic_total + V beta).
// For each word, `bound` is a level that only the topics of its head (heads.cuh) pass. What they
// have above it is weighed directly, as is the token's own topic. What all topics have below it is
// overestimated by `bound` itself. That leaves doc_topic + alpha, which is drawn from by picking
// another token of the document or the prior, and the pick is kept with probability phi / bound.
//
// A warp owns a piece, and a lane one run of a repeated word at a time. Each step draws one token
// in each lane, for an eighth of the document at most, and then updates the document's counts; the
// many draws in flight hide the latency of their scattered loads. Shared memory holds the piece's
// topics and runs and, where it fits, doc_topic. word_topic is only read: `apply` changes it.
//
// Variants: COUNTS_IN_SHARED=0,1

#include "heads.cuh"

typedef unsigned short Topic;

constexpr int LONGEST_PIECE = 512;
constexpr int LONGEST_RUN = 4;  // a word with more repeats is shared among lanes
constexpr int IN_FLIGHT = 8;    // at most one token in this many of a document is drawn at once
constexpr int ROUNDS = 32;      // of trials; after those a token's whole row is weighed
constexpr int TRIALS = 2;       // a lane's in a round, so that their loads overlap

constexpr int NONE = -1, SETTLED = -2;

// A round's random numbers: a linear congruential sequence that starts from a key.
struct Stream {
  Key state;
  __device__ __forceinline__ Key next() {
    return state = state * 6364136223846793005ull + 1442695040888963407ull;
  }
};

// What is fixed for a batch.
struct Model {
  const int *word_topic;
  const float *alphas, *scales, *alpha_sums;  // alpha_sums is null if all alphas are the same
  float alpha_sum, beta;
  int n_topics;

  __device__ __forceinline__ int draw_from_prior(Key key) const {
    if (!alpha_sums) return below(key, n_topics);
    float target = uniform(key) * alpha_sum;
    int first = 0;
    for (int last = n_topics - 1; first < last;) {
      int middle = (first + last) / 2;
      if (__ldg(alpha_sums + middle) > target) last = middle;
      else first = middle + 1;
    }
    return first;
  }

  __device__ __forceinline__ float alpha(int k) const { return __ldg(alphas + (alpha_sums ? k : 0)); }

  __device__ __forceinline__ float phi(int word, int k) const {
    return (__ldg(word_topic + (long long)word * n_topics + k) + beta) * __ldg(scales + k);
  }
};

// A document as one piece sees it. `own` holds its counts, unless they could pass 16 bits (WIDE).
// It then holds LONGEST_PIECE plus the piece's changes to `frozen`, so that two counts can
// share a 32-bit atomic without one borrowing from the other.
template <bool WIDE> struct Document {
  unsigned short *own;
  const int *frozen;
  const Topic *topics, *live;  // the whole document's before the batch, and the piece's now
  int n_others, piece_start, piece_length;

  __device__ __forceinline__ int count(int k) const {
    return WIDE ? own[k] - LONGEST_PIECE + __ldg(frozen + k) : own[k];
  }

  __device__ __forceinline__ void add(int k, int change) const {
    atomicAdd((unsigned *)own + k / 2, (unsigned)change << k % 2 * 16);
  }

  // The topic of a token other than the piece's `token`.
  __device__ __forceinline__ int draw_other(int token, Key key) const {
    int other = below(key, n_others) - piece_start;
    other += other >= token;
    return (unsigned)other < piece_length ? live[other] : __ldg(topics + piece_start + other);
  }
};

// One token's draw. Weights are in units of `bound`, and `direct` is the sum of those weighed.
struct Draw {
  Key key;
  int token, word, old;
  float bound, direct;

  __device__ __forceinline__ Draw of_lane(int lane) const {
    return {__shfl_sync(ALL, key, lane),   __shfl_sync(ALL, token, lane),
            __shfl_sync(ALL, word, lane),  __shfl_sync(ALL, old, lane),
            __shfl_sync(ALL, bound, lane), __shfl_sync(ALL, direct, lane)};
  }
};

// The outcome of the first of TRIALS trials that succeeds: a topic, SETTLED if it fell in the
// directly weighed part, or NONE.
template <typename Doc>
__device__ __forceinline__ int try_round(const Model &model, const Doc &doc, const Draw &draw,
                                         Stream random) {
  float with_doc = draw.direct + doc.n_others, total = with_doc + model.alpha_sum;
  int picks[TRIALS], outcome = NONE;
  float phis[TRIALS];
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    float target = uniform(random.next()) * total;
    Key key = random.next();
    if (target < draw.direct) outcome = SETTLED;
    if (outcome == SETTLED) picks[i] = draw.old;
    else if (target < with_doc) picks[i] = doc.draw_other(draw.token, key);
    else picks[i] = model.draw_from_prior(key);
  }
#pragma unroll
  for (int i = 0; i < TRIALS; i++)
    phis[i] = picks[i] == draw.old ? 0.f : model.phi(draw.word, picks[i]);
#pragma unroll
  for (int i = TRIALS - 1; i >= 0; i--)
    if (uniform(random.next()) * draw.bound < phis[i]) outcome = picks[i];
  return outcome;
}

// The first lane whose running sum passes `target`, or -1.
__device__ __forceinline__ int lane_at(float weight, float target) {
  float through = running_sum<32>(weight);
  return __ffs(__ballot_sync(ALL, weight > 0.f && through > target)) - 1;
}

// The plain draw over all topics, by the whole warp, for the rare token whose trials all fail.
template <typename Doc>
__device__ __forceinline__ int draw_from_row(const Model &model, const Doc &doc,
                                             const Draw &draw, float own_weight) {
  auto weigh = [&](int k) {
    float weight = (doc.count(k) + model.alpha(k)) * model.phi(draw.word, k);
    return k == draw.old ? own_weight * draw.bound : weight;
  };
  int lane = threadIdx.x % 32;
  float sum = 0.f;
#pragma unroll 8
  for (int k = lane; k < model.n_topics; k += 32) sum += weigh(k);
  float target = uniform(draw.key) * group_sum<32>(sum), through = running_sum<32>(sum);
  int chosen = lane_at(sum, target);
  if (chosen < 0) return draw.old;
  target -= __shfl_sync(ALL, through - sum, chosen);
  for (int first = chosen; first < model.n_topics; first += 32 * 32) {
    int k = first + 32 * lane;
    float weight = k < model.n_topics ? weigh(k) : 0.f;
    int found = lane_at(weight, target);
    if (found >= 0) return first + 32 * found;
    target -= group_sum<32>(weight);
  }
  return draw.old;
}

// Makes trials until each lane's token has an outcome. Lanes whose token has one help the others,
// more of them each round.
template <typename Doc>
__device__ __forceinline__ int settle(const Model &model, const Doc &doc, const Draw &mine,
                                      float own_weight, bool open) {
  __shared__ unsigned char owners[32];
  int lane = threadIdx.x, outcome = open ? NONE : 0;
  unsigned waiting = __ballot_sync(ALL, open);
  for (int round = 0; waiting && round < ROUNDS; round++) {
    int n_waiting = __popc(waiting), rank = __popc(waiting & ((1u << lane) - 1));
    int team = min(1 << (31 - __clz(32 / n_waiting)), 1 << min(2 * round, 5)), slot = lane / team;
    if (outcome == NONE) owners[rank] = lane;
    __syncwarp();
    Draw draw = mine.of_lane(slot < n_waiting ? owners[slot] : lane);
    int tried = NONE;
    if (slot < n_waiting) tried = try_round(model, doc, draw, {subkey(draw.key, 32 * round + lane)});
    __syncwarp();
    int first = outcome == NONE ? rank * team : 0;
    unsigned done = __ballot_sync(ALL, tried != NONE) >> first & ALL >> (32 - team);
    tried = __shfl_sync(ALL, tried, first + max(__ffs(done) - 1, 0));
    if (outcome == NONE) outcome = tried;
    waiting = __ballot_sync(ALL, outcome == NONE);
  }
  for (; waiting; waiting &= waiting - 1) {
    int owner = __ffs(waiting) - 1;
    int topic = draw_from_row(model, doc, mine.of_lane(owner), __shfl_sync(ALL, own_weight, owner));
    if (lane == owner) outcome = topic;
  }
  return outcome;
}

// A new topic for each lane's token. Lanes with a negative `token` only help the others.
template <typename Doc>
__device__ __forceinline__ int draw_topics(const Model &model, const Doc &doc,
                                           const Head *heads, const Level *levels,
                                           const Terms *terms, int token, int word, Key key) {
  Draw draw = {key, token, word, 0, 0.f, 0.f};
  const Head &head = heads[word];
  float own_weight = 0.f, through[SECTIONS];
  if (token >= 0) {
    int old = draw.old = doc.live[token];
    int own_count = __ldg(model.word_topic + (long long)word * model.n_topics + old);
    Level level = levels[word];
    Terms own = terms[old];
    float sum = 0.f;
#pragma unroll
    for (int section = 0; section < SECTIONS; section++) {
      float own_excess = 0.f;
      head.visit(section, [&](int k, float excess) {
        own_excess += k == old ? excess : 0.f;
        sum = fmaf(doc.count(k), k == old ? 0.f : excess, sum);
      });
      sum += fmaxf(level.prior[section] - __fmul_rn(own.alpha, own_excess), 0.f);
      through[section] = sum;
    }
    float own_phi = (own_count - 1 + model.beta) * own.scale_without;
    own_weight = (doc.count(old) - 1 + own.alpha) * (own_phi / level.bound);
    draw.bound = level.bound, draw.direct = sum + own_weight;
  }
  int outcome = settle(model, doc, draw, own_weight, token >= 0);
  if (outcome != SETTLED) return outcome;

  float target = uniform(key) * draw.direct, before = 0.f;
  int section = 0, topic = draw.old;
#pragma unroll
  for (int i = 0; i < SECTIONS; i++)
    if (through[i] <= target) section = i + 1, before = through[i];
  target -= before;
  if (section < SECTIONS)
    head.visit(section, [&](int k, float excess) {
      float weight = (doc.count(k) + model.alpha(k)) * excess;
      if (k != draw.old && weight > 0.f && target >= 0.f) topic = k, target -= weight;
    });
  return topic;
}

// Lists where the piece's runs start, followed by its length. Returns their number.
__device__ __forceinline__ int find_runs(const int *words, int length, unsigned short *runs) {
  int lane = threadIdx.x % 32, n_runs = 0;
  for (int lot = 0; lot < length; lot += 32) {
    int i = lot + lane;
    bool starts = i < length && (i == 0 || words[i] != words[i - 1] ||
                                 (i % LONGEST_RUN == 0 && words[i] == words[i - LONGEST_RUN]));
    unsigned found = __ballot_sync(ALL, starts);
    if (starts) runs[n_runs + __popc(found & ((1u << lane) - 1))] = i;
    n_runs += __popc(found);
  }
  if (lane == 0) runs[n_runs] = length;
  return n_runs;
}

// A block is one warp, which wastes the least shared memory.
extern "C" __global__ void __launch_bounds__(32, HEAD > 32 ? 8 : 24)
sample(const Piece *pieces, int first_piece, int end_piece, const int *__restrict__ all_words,
       const int *doc_start, const Topic *topics, Topic *drawn, const int *word_topic,
       const Head *heads, const Level *__restrict__ levels, const Terms *__restrict__ terms,
       const float *alphas, const float *scales, const float *alpha_sums, float alpha_sum,
       const int *long_counts, unsigned short *scratch, int first_word, int n_topics, float beta,
       Key key, long long first_row) {
  __shared__ Topic live[LONGEST_PIECE];
  __shared__ unsigned short runs[LONGEST_PIECE + 1];
  int lane = threadIdx.x, n_eights = (n_topics + 7) / 8;
#if COUNTS_IN_SHARED
  extern __shared__ __align__(16) unsigned short own[];
#else
  unsigned short *own = scratch + (long long)blockIdx.x * 8 * n_eights;
#endif
  Model model = {word_topic, alphas, scales, alpha_sums, alpha_sum, beta, n_topics};

  for (int index = first_piece + blockIdx.x; index < end_piece; index += gridDim.x) {
    Piece piece = pieces[index];
    int first = doc_start[piece.doc], n_tokens = doc_start[piece.doc + 1] - first;
    const int *frozen = piece.long_row < 0 ? 0 : long_counts + (long long)piece.long_row * n_topics;
    const int *words = all_words + piece.start;
    Document<false> doc = {own, frozen, topics + first, live, n_tokens - 1, piece.start - first,
                           piece.end - piece.start};
    Document<true> wide_doc = {own, frozen, doc.topics, live, doc.n_others, doc.piece_start,
                               doc.piece_length};
    bool wide = frozen && n_tokens > 0xffff;
    unsigned blank = wide ? LONGEST_PIECE * 0x10001u : 0;
    for (int i = lane; i < n_eights; i += 32) ((uint4 *)own)[i] = {blank, blank, blank, blank};
    for (int i = lane; i < doc.piece_length; i += 32) live[i] = topics[piece.start + i];
    int n_runs = find_runs(words, doc.piece_length, runs);
    __syncwarp();
    if (!frozen)
      for (int i = lane; i < n_tokens; i += 32) doc.add(topics[first + i], 1);
    else if (!wide)
#pragma unroll 16
      for (int k = lane; k < n_topics; k += 32) own[k] = __ldg(frozen + k);
    __syncwarp();

    Key doc_key = subkey(key, first_row + piece.doc);
    bool takes_runs = lane == 0 || lane < n_tokens / IN_FLIGHT;
    for (int token = 0, end = 0, word = 0, next_run = 0;; token++) {
      unsigned idle = __ballot_sync(ALL, takes_runs && token >= end);
      int run = next_run + __popc(idle & ((1u << lane) - 1));
      if (idle >> lane & 1 && run < n_runs)
        token = runs[run], end = runs[run + 1], word = words[token] - first_word;
      next_run += __popc(idle);
      bool busy = token < end;
      if (!__any_sync(ALL, busy)) break;
      Key own_key = subkey(doc_key, doc.piece_start + token);
      int mine = busy ? token : -1;
      int topic = wide ? draw_topics(model, wide_doc, heads, levels, terms, mine, word, own_key)
                       : draw_topics(model, doc, heads, levels, terms, mine, word, own_key);
      __syncwarp();
      if (busy && topic != live[token])
        doc.add(live[token], -1), doc.add(topic, 1), live[token] = topic;
      __syncwarp();
    }
    for (int i = lane; i < doc.piece_length; i += 32) drawn[piece.start + i] = live[i];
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
