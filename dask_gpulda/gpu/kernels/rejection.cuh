// One token's draw among many topics, which rarely reads a whole row. docs/kernels.md derives it.
//
// A topic weighs (doc_topic + alpha) phi, without the token itself. That is split at the word's
// bound. What lies above, in the word's head (heads.cuh), is weighed directly. What lies below, the
// tail, is overestimated by the bound. A trial that falls in the tail picks another token's topic
// or one from the prior, and keeps it with probability phi / bound, or else fails.
//
// Under ROWS, alpha is only an envelope of the documents' own priors. A topic that is drawn under it
// is kept in proportion to doc_topic + the own prior, or else the draw begins again.
//
// A team of lanes owns a token. Every lane of a warp must call `draw_topic` together.

#include "model.cuh"
#include "prior_rows.cuh"

// A warp always has the same number of sections to weigh, so a longer head means fewer tokens.
constexpr int TEAM = (HEAD + 63) / 64, WARP_TOKENS = 32 / TEAM;

// Each lane makes so many trials at once. After so many rounds, a token's whole row is weighed.
constexpr int FIRST_TRIALS = TEAM > 1 ? 2 : 1, LATER_TRIALS = 2, ROUNDS = 24;

// After so many draws under the envelope, a token's whole row is weighed.
constexpr int ENVELOPE_DRAWS = 6;

// The prior of a token's document.
struct OwnPrior {
  const RowPrior &all;
  Entries entries;

  __device__ __forceinline__ float alpha(const Model &model, int k) const {
    return ROWS ? all.alpha(entries, k, model.n_topics) : __ldg(model.alpha + k);
  }

  __device__ __forceinline__ OwnPrior of_lane(int lane) const {
    if (!ROWS) return *this;
    return {all, {__shfl_sync(ALL, entries.first, lane), __shfl_sync(ALL, entries.end, lane)}};
  }
};

// What a step of a draw gives if it is not a topic.
enum Outcome { UNDECIDED = -1, IN_HEAD = -2 };

// What the readers of a token's head leave for its team, in shared memory. Its size is an odd
// number of quads, so that the teams read theirs without bank conflicts.
struct alignas(16) Weighed {
  // Each section's weight. The token's own topic counts in it with its alpha alone.
  float sections[SECTIONS];
  float bound;
  float own_excess;  // 0 if the token's own topic is not in the head
  int waiting_lane;  // not of this token: the first lane of the team that waits at this rank
};

// The warp weighs the heads of all its tokens, four at a time, and writes to `weighed`.
__device__ __forceinline__ void weigh_heads(const Model &model, const Documents &docs,
                                            const Token &mine, Weighed *weighed) {
  constexpr int TOGETHER = 32 / READERS, LANE_SECTIONS = SECTIONS / READERS;
  constexpr int TURNS = WARP_TOKENS / TOGETHER * LANE_SECTIONS, AT_ONCE = 4;
  unsigned lane = threadIdx.x % 32;
  auto token_at = [&](unsigned turn) { return turn / LANE_SECTIONS * TOGETHER + lane / READERS; };
  auto section_at = [&](unsigned turn) { return turn % LANE_SECTIONS * READERS + lane % READERS; };

  weighed[lane / TEAM].own_excess = 0.f;
  __syncwarp();
#pragma unroll 1
  for (unsigned first = 0; first < TURNS; first += AT_ONCE) {
    Section loaded[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      int word = __shfl_sync(ALL, mine.word, token_at(first + i) * TEAM);
      loaded[i] = load_section(model.heads, word, section_at(first + i));
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      unsigned team = token_at(first + i), section = section_at(first + i);
      Token token = {0, 0, __shfl_sync(ALL, mine.place, team * TEAM)};
      float sum = prior_sum_of(loaded[i].header), own_excess = 0.f;
#pragma unroll
      for (unsigned entry : loaded[i].entries) {
        unsigned place = token.place_of(model, entry);
        float count = docs.count(place);
        if (place == token.place) own_excess += excess_of(entry);
        else sum = fmaf(count, excess_of(entry), sum);
      }
      weighed[team].sections[section] = sum;
      if (own_excess > 0.f) weighed[team].own_excess = own_excess;
      if (section == 0) weighed[team].bound = bound_of(loaded[i].header);
    }
  }
  __syncwarp();
}

// The parts of a token's draw.
struct Draw {
  Factors own;
  float bound;
  // What the token's own topic weighs above the bound: in its section, and apart from that.
  float own_in_section, own_apart;
  float head;  // all that is weighed directly

  // As much of it as trials need.
  __device__ __forceinline__ Draw of_lane(int lane) const {
    Draw draw = {};
    draw.own.total = __shfl_sync(ALL, own.total, lane);
    draw.own.scale_without = __shfl_sync(ALL, own.scale_without, lane);
    draw.bound = __shfl_sync(ALL, bound, lane);
    draw.head = __shfl_sync(ALL, head, lane);
    return draw;
  }
};

__device__ __forceinline__ Draw make_draw(const Model &model, const Documents &docs,
                                          const Token &token, const Factors &own,
                                          const Weighed &weighed) {
  float bound = weighed.bound, excess = weighed.own_excess;
  float above = excess > 0.f ? fmaxf(model.without_one(bound + excess, own) - bound, 0.f) : 0.f;
  float weight = (docs.count(token.place) - 1.f + own.alpha) * above;
  float in_section = fminf(weight, own.alpha * excess), head = weight - in_section;
#pragma unroll
  for (float section : weighed.sections) head += section;
  return {own, bound, in_section, weight - in_section, head};
}

// The lanes of an aligned group of `size` that holds `lane`, as a mask.
__device__ __forceinline__ unsigned group_of(unsigned lane, unsigned size) {
  return ALL >> (32 - size) << (lane & -size);
}

// Each lane that `works` makes a few trials, as one of a crew of lanes with the same token. Its
// first that does not fail gives its outcome. Trials after one that falls in the head cannot
// matter, and load nothing.
template <int TRIALS>
__device__ __forceinline__ int make_trials(const Model &model, const Documents &docs,
                                           const Token &token, const Draw &draw, int crew_size,
                                           bool works, Stream &random) {
  Seat seat = docs.seats[token.seat(model)];
  float with_doc = fmaf(draw.bound, seat.doc_length - 1, draw.head);
  float total = fmaf(draw.bound, model.alpha_sum, with_doc), targets[TRIALS];
  int n_in_tail = TRIALS;
#pragma unroll
  for (int i = TRIALS - 1; i >= 0; i--) {
    targets[i] = random.up_to(total);
    if (targets[i] < draw.head) n_in_tail = i;
  }
  int outcome = n_in_tail < TRIALS ? IN_HEAD : UNDECIDED;
  unsigned lane = threadIdx.x % 32, earlier = group_of(lane, crew_size) & ((1u << lane) - 1);
  if (crew_size > 1 && __ballot_sync(ALL, outcome == IN_HEAD) & earlier) works = false;
  if (!works) n_in_tail = 0;

  // Three loads follow one another. Each is started for all the trials before any is waited for.
  int picks[TRIALS];
  bool marked[TRIALS];
  float hurdles[TRIALS], phis[TRIALS], most_unseen = __ldg(model.most_unseen);
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    unsigned bits = random.next();
    bool in_doc = targets[i] < with_doc;
    int from_doc = docs.draw_other(seat, token.index, bits);
    int from_prior = model.draw_from_prior(bits, i < n_in_tail && !in_doc);
    picks[i] = in_doc ? from_doc : from_prior;
    hurdles[i] = random.up_to(draw.bound);
  }
#pragma unroll
  for (int i = 0; i < TRIALS; i++) marked[i] = model.marked(token.word, picks[i], i < n_in_tail);
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    // No count of 0 can pass a hurdle above them all, so any of them will do.
    bool matters = marked[i] | (i < n_in_tail & hurdles[i] < most_unseen);
    phis[i] = model.phi(marked[i] ? token.word : model.n_words, matters ? picks[i] : 0);
  }
#pragma unroll
  for (int i = TRIALS - 1; i >= 0; i--) {
    float without_own = model.without_one(phis[i], draw.own);
    float phi = marked[i] & picks[i] == token.old(model) ? without_own : phis[i];
    if (hurdles[i] < phi & i < n_in_tail) outcome = picks[i];
  }
  return outcome;
}

// The first outcome in the crew that holds the lane `member`.
__device__ __forceinline__ int first_outcome(int outcome, int member, int crew_size) {
  unsigned decided = __ballot_sync(ALL, outcome != UNDECIDED) & group_of(member, crew_size);
  return __shfl_sync(ALL, outcome, decided ? __ffs(decided) - 1 : member);
}

// Rounds of trials, until the first lane of each `busy` team has an outcome. In the first round a
// team works for itself. From then on the whole warp is shared out among the tokens that are left.
__device__ __forceinline__ int try_tail(const Model &model, const Documents &docs,
                                        const Token &token, const Draw &draw, bool busy,
                                        Weighed *weighed, Stream &random) {
  unsigned lane = threadIdx.x % 32;
  int outcome = make_trials<FIRST_TRIALS>(model, docs, token, draw, TEAM, busy, random);
  if (TEAM > 1) outcome = first_outcome(outcome, lane, TEAM);
  if (!busy || lane % TEAM) outcome = token.old(model);
#pragma unroll 1
  for (int round = 1; round < ROUNDS; round++) {
    unsigned waiting = __ballot_sync(ALL, outcome == UNDECIDED);
    if (!waiting) break;
    int n_waiting = __popc(waiting), rank = __popc(waiting & ((1u << lane) - 1));
    if (outcome == UNDECIDED) weighed[rank].waiting_lane = lane;
    __syncwarp();
    int crew_bits = __clz(n_waiting - 1) - 27, crew = lane >> crew_bits;
    int owner = weighed[min(crew, n_waiting - 1)].waiting_lane;
    __syncwarp();
    int tried = make_trials<LATER_TRIALS>(model, docs, token.of_lane(owner), draw.of_lane(owner),
                                1 << crew_bits, crew < n_waiting, random);
    tried = first_outcome(tried, (rank << crew_bits) % 32, 1 << crew_bits);
    if (outcome == UNDECIDED) outcome = tried;
  }
  return outcome;
}

// The topic at `target` in what is weighed directly. A section's weight was rounded up, and may
// have overrated the token's own topic, so this can fail like a trial.
__device__ __forceinline__ int find_in_head(const Model &model, const Documents &docs,
                                            const Token &token, const Draw &draw,
                                            const Weighed &weighed, float target) {
  float before = draw.own_apart, through = before;
  if (target < before) return token.old(model);
  int index = 0;
#pragma unroll
  for (int i = 0; i < SECTIONS - 1; i++) {
    through += weighed.sections[i];
    if (through <= target) index = i + 1, before = through;
  }
  Section section = load_section(model.heads, token.word, index);

  // The section's weight is the document's part and then the prior's, which alone needs the alphas.
  float counts[ENTRIES], of_doc = 0.f, rest = target - before;
#pragma unroll
  for (int i = 0; i < ENTRIES; i++) {
    unsigned place = token.place_of(model, section.entries[i]);
    float count = docs.count(place);
    counts[i] = place == token.place ? 0.f : count;
    of_doc = fmaf(counts[i], excess_of(section.entries[i]), of_doc);
  }
  bool in_prior = rest >= of_doc;
  if (in_prior) rest -= of_doc;
  int topic = UNDECIDED;
#pragma unroll
  for (int i = 0; i < ENTRIES; i++) {
    unsigned entry = section.entries[i], k = (entry & model.topic_mask) / 2;
    float weight = (in_prior ? __ldg(model.alpha + k) : counts[i]) * excess_of(entry);
    if (in_prior & k == token.old(model) & entry != 0) weight = draw.own_in_section;
    if (rest >= 0.f & rest < weight) topic = k;
    rest -= weight;
  }
  return topic;
}

// The first lane whose running sum passes `target`, or -1.
__device__ __forceinline__ int lane_at(float weight, float target) {
  float through = running_sum<32>(weight);
  return __ffs(__ballot_sync(ALL, weight > 0.f && through > target)) - 1;
}

// The plain draw over all topics, at the fraction `u`, by a whole warp with one token.
__device__ __forceinline__ int draw_from_row(const Model &model, const Documents &docs,
                                             const OwnPrior &prior, const Token &token, float u) {
  int lane = threadIdx.x % 32, old = token.old(model);
  Factors own = model.factors[old];
  float own_weight = (docs.count(token.place) - 1.f + prior.alpha(model, old)) *
                     model.without_one(model.phi(token.word, old), own);
  auto weigh = [&](int k) {
    float in_doc = docs.count(token.place_of(model, 2 * k)) + prior.alpha(model, k);
    float weight = in_doc * model.phi(token.word, k);
    return k == old ? own_weight : weight;
  };
  float sum = 0.f;
#pragma unroll 8
  for (int k = lane; k < model.n_topics; k += 32) sum += weigh(k);
  float target = u * group_sum<32>(sum);
  int chosen = lane_at(sum, target);
  if (chosen < 0) return old;
  target -= __shfl_sync(ALL, running_sum<32>(sum) - sum, chosen);
#pragma unroll 1
  for (int first = chosen; first < model.n_topics; first += 32 * 32) {
    int k = first + 32 * lane;
    float weight = k < model.n_topics ? weigh(k) : 0.f;
    int found = lane_at(weight, target);
    if (found >= 0) return first + 32 * found;
    target -= group_sum<32>(weight);
  }
  return old;
}

// Whether a topic that was drawn under the envelope stands, at the fraction `u`.
__device__ __forceinline__ bool is_kept(const Model &model, const Documents &docs,
                                        const OwnPrior &prior, const Token &token, int k, float u) {
  float others = docs.count(token.place_of(model, 2 * k)) - (k == token.old(model));
  return u * (others + __ldg(model.alpha + k)) < others + prior.alpha(model, k);
}

// A new topic for the token of each `busy` team, in the team's first lane. All other lanes get
// their token's old topic. `weighed` is the warp's own.
__device__ __forceinline__ int draw_topic(const Model &model, const Documents &docs,
                                          const OwnPrior &prior, const Token &token, bool busy,
                                          Weighed *weighed, Stream &random) {
  int lane = threadIdx.x % 32;
  Factors own = model.factors[token.old(model)];
  weigh_heads(model, docs, token, weighed);
  Draw draw = make_draw(model, docs, token, own, weighed[lane / TEAM]);
  int topic = token.old(model);
#pragma unroll 1
  for (int attempt = 0; attempt < (ROWS ? ENVELOPE_DRAWS : 1); attempt++) {
    int drawn = try_tail(model, docs, token, draw, busy, weighed, random);
    if (drawn == IN_HEAD)
      drawn = find_in_head(model, docs, token, draw, weighed[lane / TEAM], random.up_to(draw.head));
    if (!ROWS || busy) topic = drawn;
    if (!ROWS) break;
    bool again = busy && lane % TEAM == 0 && topic != UNDECIDED &&
                 !is_kept(model, docs, prior, token, topic, random.up_to(1.f));
    if (again) topic = UNDECIDED;
    busy = __shfl_sync(ALL, again, lane / TEAM * TEAM);
    if (!__any_sync(ALL, busy)) break;
  }

  // Failed trials tell nothing of the topic, so any exact draw may take over from them.
  for (unsigned left = __ballot_sync(ALL, topic == UNDECIDED); left; left &= left - 1) {
    int owner = __ffs(left) - 1;
    float u = __shfl_sync(ALL, random.up_to(1.f), owner);
    int drawn = draw_from_row(model, docs, prior.of_lane(owner), token.of_lane(owner), u);
    if (lane == owner) topic = drawn;
  }
  return topic;
}
