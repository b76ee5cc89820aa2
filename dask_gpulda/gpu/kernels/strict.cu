// Collapsed Gibbs sampling on live counts: the kernel of Yan, Xu and Qi (NIPS 2009).
//
// A thread block is a processor (see tiles.cuh), and its threads share the topics of one token.
// Shared memory holds each warp's sum of weights. The thread that owns the drawn topic sees that
// for itself and counts the token, so a draw takes one barrier.

#include "random.cuh"
#include "tiles.cuh"

// The state's type follows from the number of topics, as `topic_type` in methods.py has it.
#if TOPICS <= 256
typedef unsigned char Topic;
#else
typedef unsigned short Topic;
#endif

struct Gibbs {
  using Counts = Table<int, 1>::Row;
  using Sums = Table<long long, 1>;
  using State = int;  // a lane holds the topic of one of a cell's first 32 tokens

  Table<int, 1> doc_topic, word_topic;
  Topic *topics;
  int n_topics;
  float beta, beta_sum;
  Key key;
  Table<const float, 1, float>::Row alpha;
  Exchange exchange;

  __device__ __forceinline__ void expect(const Cell &cell) const {
    doc_topic.expect(cell.doc);
    word_topic.expect(cell.word);
    prefetch(topics + cell.item);
  }

  __device__ __forceinline__ void load(State &topic, const Cell &cell) const {
    topic = topics[cell.item + min((int)threadIdx.x % 32, cell.count - 1)];
  }

  // Which of this thread's topics is drawn, or -1 in every thread but one.
  __device__ __forceinline__ int draw(const float (&running)[OWNED], float u) {
    float own = running[OWNED - 1], through = running_sum<32>(own);
    const float *sums = exchange.share(through);
    float total = 0.f, before = 0.f, after = 0.f;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
      if (warp == threadIdx.x / 32) before = total, after = total + sums[warp];
      total += sums[warp];
    }
    float target = __fmul_rn(u, total), rest = target - before;
    unsigned passed = __ballot_sync(ALL, through > rest && own > 0.f);
    // Rounding may leave no lane, or none of its topics, past the target: the first is then taken.
    int lane = max(__ffs(passed) - 1, 0), drawn = 0;
    EACH_OWNED(i) drawn += i < OWNED - 1 && running[i] <= rest - (through - own);
    bool mine = before <= target && target < after && lane == threadIdx.x % 32;
    return !mine ? -1 : topic_of(drawn) < n_topics ? drawn : 0;
  }

  __device__ __forceinline__ void update(const Cell &cell, State olds, Counts &doc, Counts &word,
                                         Sums::Row &totals) {
    int old = __shfl_sync(ALL, olds, 0);
    for (int done = 1; done <= cell.count; done++) {
      int token = cell.item + done - 1, next_old = __shfl_sync(ALL, olds, done % 32);
      float running[OWNED], sum = 0.f;
      EACH_OWNED(i) {
        int leaves = topic_of(i) == old;
        doc.at[0][i] -= leaves, word.at[0][i] -= leaves, totals.at[0][i] -= leaves;
        float total = fmaxf((float)totals.at[0][i], 0.f) + beta_sum;
        float weight = (doc.at[0][i] + alpha.at[0][i]) * __fdividef(word.at[0][i] + beta, total);
        running[i] = sum += topic_of(i) < n_topics ? weight : 0.f;
      }
      int drawn = draw(running, uniform(subkey(key, token)));
      EACH_OWNED(i) {
        int joins = i == drawn;
        doc.at[0][i] += joins, word.at[0][i] += joins, totals.at[0][i] += joins;
      }
      if (drawn >= 0) topics[token] = topic_of(drawn);
      old = next_old;
      if (done % 32 == 0 && done < cell.count) {
        load(olds, {0, 0, token + 1, cell.count - done});
        old = __shfl_sync(ALL, olds, 0);
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_TOGETHER)
sample(const Cell *cells, const int *tile_start, int n_processors, int n_topics, long long *totals,
       int *progress, int *doc_topic, int *word_topic, void *topics, const float *alpha,
       float beta, float beta_sum, Key key, long long first_row) {
  Gibbs rule{{doc_topic, n_topics}, {word_topic, n_topics}, (Topic *)topics, n_topics, beta,
             beta_sum, subkey(key, first_row), {}, {}};
  Table<const float, 1, float>{alpha, n_topics}.load(rule.alpha, 0);
  run_grid(rule, {cells, tile_start, n_processors, progress}, Gibbs::Sums{totals, n_topics});
}

// A thread block owns a document, and its threads share the tokens.
extern "C" __global__ void __launch_bounds__(THREADS)
count_docs(const int *doc_start, const void *topics, int n_topics, int *doc_topic) {
  int *row = doc_topic + (long long)blockIdx.x * n_topics, end = doc_start[blockIdx.x + 1];
  for (int token = doc_start[blockIdx.x] + threadIdx.x; token < end; token += blockDim.x)
    atomicAdd(row + ((const Topic *)topics)[token], 1);
}
