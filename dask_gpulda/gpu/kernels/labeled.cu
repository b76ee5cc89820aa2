// Gibbs sampling among the topics that a document's labels allow (see sampling/labels.py). Nothing
// here reads a forbidden topic's counts, so no work grows with the number of topics.
//
// A document's allowed topics are listed in order, and a *place* is an index into that list. A warp
// owns a piece or a document, and a lane every 32nd place. The warp's room holds a `Slot` a place.

#include "tables.cuh"

// One document's topics: those of its labels, and then the free ones.
struct Allowed {
  const int *labels;
  int n_labels, topics_per_label, first_free, size;

  __device__ __forceinline__ int topic_at(int place) const {
    int label = place / topics_per_label;
    if (label >= n_labels) return first_free + place - n_labels * topics_per_label;
    return labels[label] * topics_per_label + place % topics_per_label;
  }

  __device__ __forceinline__ int place_of(int topic) const {
    if (topic >= first_free) return n_labels * topics_per_label + topic - first_free;
    int wanted = topic / topics_per_label, label = 0;
    for (int end = n_labels; end - label > 1;) {
      int middle = (label + end) / 2;
      if (labels[middle] <= wanted) label = middle;
      else end = middle;
    }
    return label * topics_per_label + topic % topics_per_label;
  }
};

struct Labels {
  const long long *starts;
  const int *columns;
  int n_labels, topics_per_label, n_free, n_topics;

  // A document with no label has all topics as free ones.
  __device__ __forceinline__ Allowed of(int doc) const {
    int n_own = starts[doc + 1] - starts[doc] - 1;
    if (n_own < 0) return {nullptr, 0, 1, 0, n_topics};
    int size = n_own * topics_per_label + n_free;
    return {columns + starts[doc], n_own, topics_per_label, n_topics - n_free, size};
  }
};

struct alignas(16) Slot {
  int topic, count;
  float alpha, scale;
};

// Fills the slots but for their scales, with counts that were `kept` or else those of the tokens.
__device__ __forceinline__ void count_document(Slot *slots, const Allowed &allowed,
                                               const float *alpha, const int *kept, Topics topics,
                                               int start, int end) {
  int lane = threadIdx.x % 32;
  for (int place = lane; place < allowed.size; place += 32) {
    int topic = allowed.topic_at(place);
    slots[place] = {topic, kept ? kept[topic] : 0, alpha[topic], 0.f};
  }
  __syncwarp();
  for (int token = start + lane; token < end && !kept; token += 32)
    atomicAdd(&slots[allowed.place_of(topics[token])].count, 1);
  __syncwarp();
}

extern "C" __global__ void __launch_bounds__(256)
first_topics(const Piece *pieces, int n_pieces, const Labels labels, const int *doc_start,
             long long first_row, Key key, void *topics, int topic_bytes) {
  if (row_of_warp() >= n_pieces) return;
  Piece piece = pieces[row_of_warp()];
  Allowed allowed = labels.of(piece.doc);
  Key doc_key = subkey(key, first_row + piece.doc);
  for (int token = piece.start + threadIdx.x % 32; token < piece.end; token += 32) {
    int place = below(subkey(doc_key, token - doc_start[piece.doc]), allowed.size);
    Topics{topics, topic_bytes}.set(token, allowed.topic_at(place));
  }
}

// One token's new topic, in every lane, and the slots' counts to match.
__device__ __forceinline__ int draw(Slot *slots, int size, const int *__restrict__ row, int old,
                                    float scale_without, float beta, float u) {
  int lane = threadIdx.x % 32;
  auto weigh = [&](const Slot &slot) {
    bool own = slot.topic == old;
    float of_word = __ldg(row + slot.topic) - own + beta;
    return (slot.count + slot.alpha) * of_word * (own ? scale_without : slot.scale);
  };
  float sum = 0.f;
  for (int place = lane; place < size; place += 32) {
    Slot slot = slots[place];
    if (slot.topic == old) slots[place].count = --slot.count;
    sum += weigh(slot);
  }
  float through = running_sum<32>(sum), target = u * __shfl_sync(ALL, through, 31);
  // A target that rounds past the last sum falls on the last place, of the lanes and of one lane.
  int chosen = min(__popc(__ballot_sync(ALL, through <= target)), min(size, 32) - 1), topic = 0;
  if (lane == chosen) {
    int place = lane;
    for (float rest = target - (through - sum); place + 32 < size; place += 32)
      if ((rest -= weigh(slots[place])) < 0.f) break;
    slots[place].count++;
    topic = slots[place].topic;
  }
  return __shfl_sync(ALL, topic, chosen);
}

// Reads the counts, which nothing changes meanwhile, and writes the new topics to `drawn`.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
sample(const Piece *pieces, int n_pieces, const Labels labels, const float *alpha,
       const int *__restrict__ words, const int *doc_start, void *topics, void *drawn,
       int topic_bytes, const int *long_counts, const int *word_topic,
       const long long *topic_total, int first_word, float beta, float beta_sum, Key key,
       long long first_row, const Rooms rooms) {
  int lane = threadIdx.x % 32;
  Slot *slots = (Slot *)rooms.mine();
  Topics before = {topics, topic_bytes};
  for (int index = row_of_warp(); index < n_pieces; index += gridDim.x * WARPS) {
    Piece piece = pieces[index];
    Allowed allowed = labels.of(piece.doc);
    int first_token = doc_start[piece.doc];
    const int *kept = long_counts + (long long)piece.long_row * labels.n_topics;
    count_document(slots, allowed, alpha, piece.long_row < 0 ? nullptr : kept, before, first_token,
                   doc_start[piece.doc + 1]);
    for (int place = lane; place < allowed.size; place += 32)
      slots[place].scale = topic_factors(topic_total[slots[place].topic], 0.f, beta_sum).scale;

    // The warp takes 32 tokens at a time, one to a lane, and draws them in turn.
    Key doc_key = subkey(key, first_row + piece.doc);
    for (int first = piece.start; first < piece.end; first += 32) {
      int token = min(first + lane, piece.end - 1);
      int word = words[token] - first_word, topic = before[token];
      float scale_without = topic_factors(topic_total[topic], 0.f, beta_sum).scale_without;
      float u = uniform(subkey(doc_key, token - first_token));
      for (int turn = 0; turn < min(32, piece.end - first); turn++) {
        const int *row = word_topic + (long long)__shfl_sync(ALL, word, turn) * labels.n_topics;
        int found = draw(slots, allowed.size, row, __shfl_sync(ALL, topic, turn),
                         __shfl_sync(ALL, scale_without, turn), beta, __shfl_sync(ALL, u, turn));
        if (lane == turn) topic = found;
      }
      if (first + lane < piece.end) Topics{drawn, topic_bytes}.set(token, topic);
    }
  }
}

// Takes the draws into word_topic. A warp owns a piece, and a lane one token at a time.
extern "C" __global__ void __launch_bounds__(256)
move_counts(const Piece *pieces, int n_pieces, const int *words, void *topics, void *drawn,
            int topic_bytes, int *word_topic, int first_word, int n_topics) {
  if (row_of_warp() >= n_pieces) return;
  Piece piece = pieces[row_of_warp()];
  for (int token = piece.start + threadIdx.x % 32; token < piece.end; token += 32) {
    int before = Topics{topics, topic_bytes}[token], after = Topics{drawn, topic_bytes}[token];
    if (before == after) continue;
    int *row = word_topic + (long long)(words[token] - first_word) * n_topics;
    atomicAdd(row + before, -1);
    atomicAdd(row + after, 1);
  }
}

// Each topic's tables and its exposure, over the labelled documents with a choice, and the gain.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
table_sums(const Labels labels, const float *alpha, const float *common, float common_sum,
           const int *doc_start, int n_docs, void *topics, int topic_bytes, const Rooms rooms,
           long long *sums) {
  int lane = threadIdx.x % 32;
  Slot *slots = (Slot *)rooms.mine();
  for (int doc = row_of_warp(); doc < n_docs; doc += gridDim.x * WARPS) {
    Allowed allowed = labels.of(doc);
    if (!allowed.labels) continue;
    int start = doc_start[doc], end = doc_start[doc + 1];
    count_document(slots, allowed, alpha, nullptr, {topics, topic_bytes}, start, end);
    float alpha_sum = 0.f, gain = 0.f;
    for (int place = lane; place < allowed.size; place += 32) {
      Slot slot = slots[place];
      alpha_sum += slot.alpha;
      gain += gain_of(slot.alpha, common[slot.topic], slot.count);
    }
    alpha_sum = group_sum<32>(alpha_sum);
    gain = group_sum<32>(gain) - gain_of(alpha_sum, common_sum, end - start);
    if (lane == 0) add_to_sum(sums + 2 * labels.n_topics, gain);
    if (allowed.size == 1) continue;

    float exposure = digamma_rise(alpha_sum, end - start);
    for (int place = lane; place < allowed.size; place += 32) {
      Slot slot = slots[place];
      if (slot.count)
        add_to_sum(sums + slot.topic, slot.alpha * digamma_rise(slot.alpha, slot.count));
      add_to_sum(sums + labels.n_topics + slot.topic, exposure);
    }
  }
}
