// One token's draw among many topics, by rejection, which rarely reads a whole row.
//
// A topic weighs (doc_topic + alpha) phi. What the topics of the word's head (heads.cuh) have above
// its bound is weighed directly, as is the token's own topic. What all topics have below the bound
// is overestimated by the bound itself. That leaves doc_topic + alpha, which is drawn from by
// picking another token of the document or the prior, and keeping it with probability phi / bound.
//
// A team of lanes owns a token. Every lane of the warp must call each function here together.

#include "heads.cuh"

typedef unsigned short Topic;

#pragma constants dask_gpulda.sampling.batches: LONGEST_PIECE
#pragma constants dask_gpulda.sampling.aliases: ALIAS_MASK

constexpr int ROUNDS = 32;  // of trials; after those a token's whole row is weighed

// A trial's outcome is a topic, NONE, or where it fell in the directly weighed part: a float's bits
// inverted, which makes them negative.
constexpr int NONE = 0x7fffffff;

// A lane's random numbers: a linear congruential sequence that starts from a key.
struct Stream {
  Key state;
  __device__ __forceinline__ unsigned next() { return (state = state * 0xf9b25d65u + 1) >> 32; }
  __device__ __forceinline__ float up_to(float limit) { return next() * 0x1p-32f * limit; }
};

// What is fixed for a batch.
struct Model {
  const unsigned short *rows;
  const uint4 *heads;
  const Level *levels;
  const Terms *terms;
  const float *alphas;
  const unsigned *aliases;  // see aliases.py; null if all alphas are the same
  float alpha_sum, beta;
  unsigned n_topics, topic_mask;

  __device__ __forceinline__ int draw_from_prior(unsigned bits) const {
    unsigned k = __umulhi(bits, n_topics);
    if (!aliases) return k;
    unsigned slot = __ldg(aliases + k);
    return bits * n_topics < (slot & ~ALIAS_MASK) ? k : slot & ALIAS_MASK;
  }

  // `offset` is twice the topic. Equal alphas are all read from one address.
  __device__ __forceinline__ float alpha_at(unsigned offset) const {
    return __ldg((const float *)((const char *)alphas + (Key)offset * (aliases ? 2u : 0u)));
  }

  __device__ __forceinline__ const unsigned short *cell(unsigned word, unsigned k) const {
    return rows + ((Key)word * n_topics + k);
  }

  __device__ __forceinline__ float phi(int word, int k) const {
    return widen_phi(__ldg(cell(word, k)));
  }

  __device__ __forceinline__ uint4 quad(unsigned word, unsigned index) const {
    return __ldg(heads + ((Key)word * QUADS + index));
  }
};

// A document as one piece sees it. `own` holds its counts, unless they could pass 16 bits (WIDE).
// It then holds LONGEST_PIECE plus the piece's changes to `frozen`, so that two counts can
// share a 32-bit atomic without one borrowing from the other.
template <bool WIDE> struct Document {
  unsigned short *own;
  const int *frozen;
  const Topic *topics;  // the whole document's, before the batch
  Topic *live;          // the piece's, now
  int n_others, piece_start, piece_length;

  __device__ __forceinline__ float count_at(unsigned offset) const {
    int count = *(const unsigned short *)((const char *)own + offset);
    if (WIDE) count += __ldg(frozen + offset / 2) - LONGEST_PIECE;
    asm("" : "+r"(count));  // or it is converted from 16 bits, on a slower unit
    return count;
  }

  __device__ __forceinline__ void add(unsigned k, int change) const {
    atomicAdd((unsigned *)own + k / 2, (unsigned)change << k % 2 * 16);
  }

  // The topic of a token other than the piece's `token`.
  __device__ __forceinline__ int draw_other(int token, unsigned bits) const {
    int other = __umulhi(bits, n_others) - piece_start;
    other += other >= token;
    return (unsigned)other < piece_length ? live[other] : __ldg(topics + piece_start + other);
  }
};

// One token's draw. `direct` is the sum of the weights that are weighed directly.
struct Draw {
  int token, word, old;
  float bound, direct;

  __device__ __forceinline__ Draw of_lane(int lane) const {
    return {__shfl_sync(ALL, token, lane), __shfl_sync(ALL, word, lane),
            __shfl_sync(ALL, old, lane), __shfl_sync(ALL, bound, lane),
            __shfl_sync(ALL, direct, lane)};
  }
};

__device__ __forceinline__ unsigned team_of(int lane) {
  return ((1u << TEAM) - 1) << (lane & (32 - TEAM));
}

// The lanes of `crew` make one trial each for the same token, and all get the first outcome.
template <typename Doc>
__device__ __forceinline__ int try_round(const Model &model, const Doc &doc, const Draw &draw,
                                         unsigned crew, Stream &random) {
  float with_doc = fmaf(draw.bound, doc.n_others, draw.direct);
  float target = random.up_to(fmaf(draw.bound, model.alpha_sum, with_doc));
  unsigned bits = random.next();
  float hurdle = random.up_to(draw.bound);
  int outcome = target < draw.direct ? ~__float_as_int(target) : NONE;
  unsigned so_far = (__ballot_sync(ALL, outcome != NONE) & crew) << (31 - threadIdx.x % 32);
  if (crew && !so_far) {
    int pick = target < with_doc ? doc.draw_other(draw.token, bits) : model.draw_from_prior(bits);
    if (pick != draw.old && hurdle < model.phi(draw.word, pick)) outcome = pick;
  }
  unsigned done = __ballot_sync(ALL, outcome != NONE) & crew;
  outcome = __shfl_sync(ALL, outcome, __ffs(done) - 1);
  return done ? outcome : NONE;
}

// The first lane whose running sum passes `target`, or -1.
__device__ __forceinline__ int lane_at(float weight, float target) {
  float through = running_sum<32>(weight);
  return __ffs(__ballot_sync(ALL, weight > 0.f && through > target)) - 1;
}

// The plain draw over all topics, by the whole warp, for the rare token whose trials all fail.
template <typename Doc>
__device__ __forceinline__ int draw_from_row(const Model &model, const Doc &doc, const Draw &draw,
                                             float own_weight, float u) {
  auto weigh = [&](int k) {
    float weight = (doc.count_at(2 * k) + model.alpha_at(2 * k)) * model.phi(draw.word, k);
    return k == draw.old ? own_weight : weight;
  };
  int lane = threadIdx.x % 32;
  float sum = 0.f;
#pragma unroll 4
  for (int k = lane; k < model.n_topics; k += 32) sum += weigh(k);
  float target = u * group_sum<32>(sum), through = running_sum<32>(sum);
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

// Makes trials until each busy team has an outcome. After the first round, the teams that have one
// help the first that has none.
template <typename Doc>
__device__ __forceinline__ int settle(const Model &model, const Doc &doc, const Draw &mine,
                                      float own_weight, bool busy, Stream &random) {
  int lane = threadIdx.x % 32;
  int outcome = try_round(model, doc, mine, busy ? team_of(lane) : 0, random);
  if (!busy) outcome = 0;
  unsigned waiting = __ballot_sync(ALL, outcome == NONE);
  for (int round = 0; waiting && round < ROUNDS; round++) {
    int first = __ffs(waiting) - 1, owner = outcome == NONE ? lane : first;
    unsigned crew = team_of(owner) | (owner < first + TEAM ? ~waiting : 0);
    int tried = try_round(model, doc, mine.of_lane(owner), crew, random);
    if (outcome == NONE) outcome = tried;
    waiting = __ballot_sync(ALL, outcome == NONE);
  }
  while (waiting) {
    int first = __ffs(waiting) - 1;
    int topic = draw_from_row(model, doc, mine.of_lane(first), __shfl_sync(ALL, own_weight, first),
                              __shfl_sync(ALL, random.up_to(1.f), first));
    if (team_of(first) >> lane & 1) outcome = topic;
    waiting &= ~team_of(first);
  }
  return outcome;
}

// A head's weights without the token's own topic, as running sums: over this lane's sections, and
// over the team's lanes up to this one.
struct Sums {
  float sections[LANE_SECTIONS], lanes;
};

template <typename Doc>
__device__ __forceinline__ Sums weigh_head(const Model &model, const Doc &doc, unsigned word,
                                           int old, float own_alpha) {
  unsigned member = threadIdx.x % TEAM;
  Sums sums;
  float sum = 0.f;
#pragma unroll
  for (int section = 0; section < LANE_SECTIONS; section++) {
    float own_excess = 0.f;
    auto weigh = [&](unsigned entry) {
      unsigned offset = entry & model.topic_mask;
      float count = doc.count_at(offset);
      if (offset == 2 * old) own_excess += __uint_as_float(entry);
      else sum = fmaf(count, __uint_as_float(entry), sum);
    };
#pragma unroll
    for (int i = 0; i < TEAM; i++) {
      uint4 four = model.quad(word, quad_of(member, section, i));
      weigh(four.x), weigh(four.y), weigh(four.z), weigh(four.w);
    }
    float prior = __ldg(&model.levels[word].prior[member][section]);
    sums.sections[section] = sum += fmaxf(prior - __fmul_rn(own_alpha, own_excess), 0.f);
  }
  sums.lanes = running_sum<TEAM>(sum);
  return sums;
}

// The topic at `target` in the directly weighed part, for the teams that want it. Past the head
// lies the token's own.
template <typename Doc>
__device__ __forceinline__ int find_topic(const Model &model, const Doc &doc, const Draw &draw,
                                          const Sums &sums, float target, bool wanted) {
  unsigned team = team_of(threadIdx.x), section = 0;
  unsigned owner = __popc(__ballot_sync(ALL, sums.lanes <= target) & team);
  float rest = target -= sums.lanes - sums.sections[LANE_SECTIONS - 1];
#pragma unroll
  for (int i = 0; i + 1 < LANE_SECTIONS; i++)
    if (sums.sections[i] <= target) section = i + 1, rest = target - sums.sections[i];
  target = __shfl_sync(ALL, rest, owner, TEAM);
  if (LANE_SECTIONS > 1) section = __shfl_sync(ALL, section, owner, TEAM);

  uint4 four = {};
  if (wanted && owner < TEAM)
    four = model.quad(draw.word, quad_of(owner, section, threadIdx.x % TEAM));
  unsigned entries[4] = {four.x, four.y, four.z, four.w}, entry = four.x;
  float running[4], sum = 0.f;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    unsigned offset = entries[i] & model.topic_mask;
    float weight = (doc.count_at(offset) + model.alpha_at(offset)) * __uint_as_float(entries[i]);
    running[i] = sum += offset == 2 * draw.old ? 0.f : weight;
  }
  float through = running_sum<TEAM>(sum);
  unsigned found = __ballot_sync(ALL, through > target && sum > 0.f) & team;
  target = fmaxf(target - (through - sum), 0.f);
#pragma unroll
  for (int i = 1; i < 4; i++)
    if (running[i - 1] <= target && running[i - 1] < sum) entry = entries[i];
  entry = __shfl_sync(ALL, entry, __ffs(found) - 1);
  return found ? (entry & model.topic_mask) / 2 : draw.old;
}

// A new topic for each busy team's token. `own_phi` is the snapshot's for its `old` topic.
template <typename Doc>
__device__ __forceinline__ int draw_topic(const Model &model, const Doc &doc, int token,
                                          unsigned word, int old, float own_phi, bool busy,
                                          Stream &random) {
  Terms own = model.terms[old];
  float bound = __ldg(&model.levels[word].bound);
  Sums sums = weigh_head(model, doc, word, old, own.alpha);
  // Rounding gives back the word's count exactly wherever one token could matter.
  float others = fmaxf(rintf(fmaf(own_phi, own.total, -model.beta)) - 1.f, 0.f);
  float own_weight =
      (doc.count_at(2 * old) - 1.f + own.alpha) * ((others + model.beta) * own.scale_without);
  float direct = __shfl_sync(ALL, sums.lanes, TEAM - 1, TEAM) + own_weight;
  Draw draw = {token, (int)word, old, bound, direct};
  int outcome = settle(model, doc, draw, own_weight, busy, random);
  int topic = find_topic(model, doc, draw, sums, __int_as_float(~outcome), outcome < 0);
  return outcome < 0 ? topic : outcome;
}
