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
// A lane owns a token. Every lane of a warp must call `draw_topic` together.

#include "model.cuh"
#include "prior_rows.cuh"

// The first so many lanes of a warp may own a token. Longer heads are shared among more warps.
constexpr int WARP_TOKENS = HEAD <= 64 ? 32 : HEAD <= 128 ? 16 : 8;

// Each lane makes so many trials at once. After so many rounds, a token's whole row is weighed.
constexpr int TRIALS = HEAD > 32 ? 2 : 1, ROUNDS = 32;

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

// What a token's lane and the readers of its head pass to one another, in shared memory. Its size
// is an odd number of quads, so that the lanes read theirs without bank conflicts.
struct alignas(16) Weighed {
  unsigned word, place;
  float own_entry;  // 0 if the token's own topic is not in the head
  unsigned header;  // any one, for the bound
  // Each section's weight. The token's own topic counts in it with its alpha alone.
  float sections[SECTIONS < 8 ? 8 : SECTIONS];

  // Once a head is weighed, the first two fields serve the crew of the same index.
  __device__ __forceinline__ unsigned &crew_owner() { return word; }
  __device__ __forceinline__ unsigned &crew_outcome() { return place; }
};

// The warp weighs the heads of its first `n_tokens` tokens, a section to a lane.
__device__ __forceinline__ void weigh_heads(const Model &model, const Documents &docs,
                                            const Token &mine, int n_tokens, Weighed *weighed) {
  constexpr int TOGETHER = 32 / SECTIONS, AT_ONCE = 8 / QUADS;
  unsigned lane = threadIdx.x % 32, section = lane % SECTIONS;
  if (lane < WARP_TOKENS) *(uint4 *)(weighed + lane) = {(unsigned)mine.word, mine.place};
  __syncwarp();
  const uint4 *sections = model.heads + section;
  asm("" : "+l"(sections));  // or each load works its address out from the start
  Weighed *tokens = weighed + lane / SECTIONS;
#pragma unroll
  for (int first = 0; first < WARP_TOKENS; first += AT_ONCE * TOGETHER) {
    if (WARP_TOKENS < 32 && first >= n_tokens) break;
    Section loaded[AT_ONCE];
    unsigned places[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      uint2 word_and_place = *(const uint2 *)(tokens + first + i * TOGETHER);
      loaded[i] = load_section(sections, word_and_place.x);
      places[i] = word_and_place.y;
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      Token token = {0, 0, places[i]};
      float sum = 0.f, own_entry = 0.f;
#pragma unroll
      for (unsigned entry : loaded[i].entries) {
        unsigned place = token.place_of(model, entry);
        float with_entry = docs.add_product(sum, place, entry);
        if (place == token.place) own_entry += __uint_as_float(entry);
        else sum = with_entry;
      }
      Weighed &to = tokens[first + i * TOGETHER];
      to.sections[section] = fmaf(sum, docs.PRODUCT_UNIT, prior_sum_of(loaded[i].header));
      if (own_entry > 0.f) to.own_entry = own_entry;
      if (section == 0) to.header = loaded[i].header;
    }
  }
  __syncwarp();
}

// What a token's trials need. A trial's 32 random bits fall in the head if they are below
// `head_end`, and else on another token if they are below `doc_end`, and else in the prior.
struct Line {
  unsigned head_end, doc_end;
  float bound;
  float own_others;  // OwnTopic::others

  __device__ __forceinline__ Line of_lane(int lane) const {
    return {__shfl_sync(ALL, head_end, lane), __shfl_sync(ALL, doc_end, lane),
            __shfl_sync(ALL, bound, lane), __shfl_sync(ALL, own_others, lane)};
  }
};

// The parts of a token's draw.
struct Draw {
  Line line;
  float head;  // all that is weighed directly
  // What the token's own topic weighs above the bound, less what its section holds of that.
  float own_lacking;
};

__device__ __forceinline__ float sum_of_four(const float *values) {
  float4 four = *(const float4 *)values;
  return four.x + four.y + (four.z + four.w);
}

__device__ __forceinline__ Draw make_draw(const Model &model, const Documents &docs,
                                          const Token &token, OwnTopic own,
                                          const Weighed &weighed) {
  float bound = bound_of(weighed.header), excess = excess_of(__float_as_uint(weighed.own_entry));
  float above = fmaxf(model.without_one(bound + excess, own.others) - bound, 0.f);
  float weight = (docs.count(token.place) - 1.f + own.alpha) * fminf(above, excess);
  float own_lacking = weight - own.alpha * excess, head = fmaxf(own_lacking, 0.f);
#pragma unroll
  for (int i = 0; i < SECTIONS; i += 4) head += sum_of_four(weighed.sections + i);
  float with_doc = fmaf(bound, docs.seats[token.seat(model)].n_others, head);
  float per_weight = __fdividef(1.f, fmaf(bound, model.alpha_sum, with_doc));
  auto end_of = [&](float part) { return __float2uint_rn(part * per_weight * 0x1p32f); };
  Line line = {end_of(head), end_of(with_doc), bound, own.others};
  return {line, head, own_lacking};
}

// Makes a few trials, and gives the outcome of the first that does not fail. Trials after one that
// falls in the head cannot matter, and load nothing. Nor do any if `matters(in_head)` is false.
template <class Matters>
__device__ __forceinline__ int make_trials(const Model &model, const Documents &docs,
                                           const Token &token, const Line &line, Stream &random,
                                           Matters matters) {
  Seat seat = docs.seats[token.seat(model)];
  bool live[TRIALS], in_doc[TRIALS], in_head = false;
  unsigned bits[TRIALS];
  float hurdles[TRIALS];
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    random.advance();
    in_head |= random.high < line.head_end;
    live[i] = !in_head;
    in_doc[i] = random.high < line.doc_end;
    bits[i] = random.mixed();
    hurdles[i] = random.low * (0x1p-32f * line.bound);
  }
  int outcome = in_head ? IN_HEAD : UNDECIDED;
  bool works = matters(in_head);

  // Three loads follow one another. Each is started for all the trials before any is waited for.
  unsigned picks[TRIALS];
  bool marked[TRIALS];
  float phis[TRIALS], most_unseen = __ldg(model.most_unseen);
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    live[i] &= works;
    picks[i] = docs.draw_other(seat, token.index, bits[i], live[i] & in_doc[i]);
  }
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    int from_prior = model.draw_from_prior(bits[i], live[i] & !in_doc[i]);
    if (!(live[i] & in_doc[i])) picks[i] = from_prior;
  }
#pragma unroll
  for (int i = 0; i < TRIALS; i++) marked[i] = model.marked(token.word, picks[i], live[i]);
#pragma unroll
  for (int i = 0; i < TRIALS; i++) {
    // No count of 0 can pass a hurdle above them all, so any of them will do.
    bool needed = marked[i] | (live[i] & hurdles[i] < most_unseen);
    phis[i] = model.phi(marked[i] ? token.word : model.n_words, needed ? picks[i] : 0);
  }
#pragma unroll
  for (int i = TRIALS - 1; i >= 0; i--) {
    float without_own = model.without_one(phis[i], line.own_others);
    float phi = picks[i] == token.old(model) ? without_own : phis[i];
    if (live[i] & hurdles[i] < phi) outcome = picks[i];
  }
  return outcome;
}

// Rounds of trials, until each `busy` lane has an outcome. In a round the whole warp is shared out,
// as a crew for each token that is left. If every lane owns a token, it first works for itself.
__device__ __forceinline__ int try_tail(const Model &model, const Documents &docs,
                                        const Token &token, const Line &line, bool busy,
                                        Weighed *weighed, Stream &random) {
  int lane = threadIdx.x % 32;
  unsigned earlier = (1u << lane) - 1;
  int outcome = UNDECIDED;
  if (WARP_TOKENS == 32)
    outcome = make_trials(model, docs, token, line, random, [&](bool) { return busy; });
  if (!busy) outcome = token.old(model);
#pragma unroll 1
  for (int round = 1; round < ROUNDS; round++) {
    unsigned waiting = __ballot_sync(ALL, outcome == UNDECIDED);
    if (!waiting) break;
    int n_crews = __popc(waiting), crew = lane * n_crews / 32;
    // Whether `condition` holds for no earlier lane of this crew.
    auto none_before = [&](bool condition) {
      return (31 - __clz(__ballot_sync(ALL, condition) & earlier)) * n_crews < 32 * crew;
    };
    Weighed &own_crew = weighed[__popc(waiting & earlier)];
    if (outcome == UNDECIDED) own_crew.crew_owner() = lane, own_crew.crew_outcome() = UNDECIDED;
    __syncwarp();
    int owner = weighed[crew].crew_owner();
    int tried =
        make_trials(model, docs, token.of_lane(owner), line.of_lane(owner), random, none_before);
    if (none_before(tried != UNDECIDED) & tried != UNDECIDED) weighed[crew].crew_outcome() = tried;
    __syncwarp();
    if (outcome == UNDECIDED) outcome = own_crew.crew_outcome();
    __syncwarp();
  }
  return outcome;
}

// The index of the weight that `rest` falls in, from which those before are taken off.
template <int N, class Weight> __device__ __forceinline__ int find(float &rest, Weight weight) {
  int index = 0;
  bool past = true;
#pragma unroll
  for (int i = 0; i < N - 1; i++) {
    float next = weight(i);
    past &= rest >= next;
    if (past) rest -= next, index++;
  }
  return index;
}

// A topic from what is weighed directly. A section's weight was rounded up, and may have overrated
// the token's own topic, so this can fail like a trial.
__device__ __forceinline__ int draw_from_head(const Model &model, const Documents &docs,
                                              const Token &token, const Draw &draw,
                                              const Weighed &weighed, Stream &random) {
  float rest = random.up_to(draw.head) - fmaxf(draw.own_lacking, 0.f);
  if (rest < 0.f) return token.old(model);
  auto of_four = [&](int i) { return sum_of_four(weighed.sections + 4 * i); };
  int first = 4 * find<SECTIONS / 4>(rest, of_four);
  float4 four = *(const float4 *)(weighed.sections + first);
  float sections[] = {four.x, four.y, four.z};
  int index = first + find<4>(rest, [&](int i) { return sections[i]; });
  Section section = load_section(model.heads + index, token.word);

  // The section's weight is the document's part and then the prior's, which alone needs the alphas.
  float sum = 0.f, target = rest * (1.f / docs.PRODUCT_UNIT);
  unsigned chosen = 0;
#pragma unroll
  for (unsigned entry : section.entries) {
    if (sum <= target) chosen = entry;
    unsigned place = token.place_of(model, entry);
    float with_entry = docs.add_product(sum, place, entry);
    if (place != token.place) sum = with_entry;
  }
  if (target < sum) return (chosen & model.topic_mask) / 2;
  rest -= sum * docs.PRODUCT_UNIT;
#pragma unroll
  for (unsigned entry : section.entries) {
    if (rest >= 0.f) chosen = entry;
    unsigned k = (entry & model.topic_mask) / 2;
    float alpha = model.aliases ? __ldg(model.alpha + k) : model.first_alpha;
    rest = fmaf(alpha, -excess_of(entry), rest);
  }
  int topic = (chosen & model.topic_mask) / 2;
  bool surplus = topic == token.old(model) & rest > draw.own_lacking;
  return rest >= 0.f | surplus ? UNDECIDED : topic;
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
  OwnTopic own = model.own_topics[old];
  float own_weight = (docs.count(token.place) - 1.f + prior.alpha(model, old)) *
                     model.without_one(model.phi(token.word, old), own.others);
  auto weigh = [&](int k) {
    float in_doc = docs.count(token.place_of(model, 2 * k)) + prior.alpha(model, k);
    float weight = in_doc * model.phi(token.word, k);
    return k == old ? own_weight : weight;
  };
  float sum = 0.f;
#pragma unroll 4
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

// A new topic for the token of each `busy` lane, and the old one for the others. `weighed` is the
// warp's own.
__device__ __forceinline__ int draw_topic(const Model &model, const Documents &docs,
                                          const OwnPrior &prior, const Token &token, bool busy,
                                          Weighed *weighed, Stream &random) {
  int lane = threadIdx.x % 32, topic = token.old(model);
  int n_tokens = 32 - __clz(__ballot_sync(ALL, busy));
  if (WARP_TOKENS < 32 && !n_tokens) return topic;
  OwnTopic own = model.own_topics[topic];
  weigh_heads(model, docs, token, n_tokens, weighed);
  const Weighed &own_head = weighed[lane % WARP_TOKENS];
  Draw draw = make_draw(model, docs, token, own, own_head);
#pragma unroll 1
  for (int attempt = 0; attempt < (ROWS ? ENVELOPE_DRAWS : 1); attempt++) {
    int drawn = try_tail(model, docs, token, draw.line, busy, weighed, random);
    if (drawn == IN_HEAD) drawn = draw_from_head(model, docs, token, draw, own_head, random);
    if (!ROWS || busy) topic = drawn;
    if (!ROWS) break;
    busy = busy && topic != UNDECIDED &&
           !is_kept(model, docs, prior, token, topic, random.up_to(1.f));
    if (busy) topic = UNDECIDED;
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
