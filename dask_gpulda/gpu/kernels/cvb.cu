// Collapsed variational Bayes: with COLUMNS=1 the means alone (CVB0), with 2 the variances too.
//
// A thread block is a processor (see tiles.cuh), and its threads share the topics of one cell.
// Shared memory holds each warp's sum of weights. distributions.py explains the codes and the fixed
// point.
//
// Variants: COLUMNS=1,2

#include "tiles.cuh"

typedef unsigned short Code;

#pragma constants dask_gpulda.sampling.distributions: DROPPED_BITS, CODE_OF_LEAST

__device__ __forceinline__ int encode(float probability) {
  int bits = __float_as_int(probability) + (1 << (DROPPED_BITS - 1));
  return max((bits >> DROPPED_BITS) - CODE_OF_LEAST, 0);
}

__device__ __forceinline__ float decode(int code) {
  return __int_as_float((code + CODE_OF_LEAST) << DROPPED_BITS);
}

// One token's part in a topic's mean (column 0) or variance (column 1).
__device__ __forceinline__ float moment(int column, float p) { return column ? p * (1.f - p) : p; }

__device__ __forceinline__ long long in_units(float units, int column, float p) {
  return __float2ll_rn(units * moment(column, p));
}

struct Variational {
  using Floats = Table<float, COLUMNS>;
  using Fixed = Table<long long, COLUMNS>;
  // Held in whole registers: packing a code that is on its way would wait for all the loads.
  using Codes = Table<Code, 1, int>;
  using State = Codes::Row;

  Floats doc_topic;
  Fixed word_topic;
  Codes codes;
  int n_topics;
  float beta, beta_sum, unit, per_unit;
  Table<const float, 1, float>::Row alpha;
  Exchange exchange;

  __device__ __forceinline__ void expect(const Cell &cell) const {
    doc_topic.expect(cell.doc);
    word_topic.expect(cell.word);
    codes.expect(cell.item);
  }

  __device__ __forceinline__ void load(State &state, const Cell &cell) const {
    codes.load(state, cell.item);
  }

  __device__ __forceinline__ float block_sum(float value) {
    const float *sums = exchange.share(group_sum<32>(value));
    float total = sums[0];
#pragma unroll
    for (int warp = 1; warp < WARPS; warp++) total += sums[warp];
    return total;
  }

  // With very small priors the exponents leave float32's range, so the largest is taken out first.
  __device__ __forceinline__ float reweigh(const float (&first_order)[OWNED],
                                           const float (&exponents)[OWNED],
                                           float (&weights)[OWNED]) {
    float most = -3e38f, sum = 0.f;
    EACH_OWNED(i) {
      weights[i] = topic_of(i) < n_topics ? __logf(first_order[i]) + exponents[i] : -3e38f;
      most = fmaxf(most, weights[i]);
    }
    most = warp_max(most);
    const float *each = exchange.share(most);
    for (int warp = 0; warp < WARPS; warp++) most = fmaxf(most, each[warp]);
    EACH_OWNED(i) sum += weights[i] = __expf(weights[i] - most);
    return block_sum(sum);
  }

  __device__ __forceinline__ void update(const Cell &cell, State &state, Floats::Row &doc,
                                         Fixed::Row &word, Fixed::Row &totals) {
    float count = __int_as_float(cell.count), units = count * unit, one = fminf(count, 1.f);
    float first_order[OWNED], exponents[OWNED], weights[OWNED], sum = 0.f;
    EACH_OWNED(i) {
      // Each count as it would be without one of the cell's tokens.
      float p = decode(state.at[0][i]), in_doc[COLUMNS], in_word[COLUMNS], in_all[COLUMNS];
#pragma unroll
      for (int c = 0; c < COLUMNS; c++) {
        float own = one * moment(c, p);
        in_doc[c] = fmaxf(doc.at[c][i] - own, 0.f);
        in_word[c] = fmaxf(word.at[c][i] * per_unit - own, 0.f);
        in_all[c] = fmaxf(totals.at[c][i] * per_unit - own, 0.f);
      }
      float a = in_doc[0] + alpha.at[0][i], b = in_word[0] + beta;
      float per_all = __fdividef(1.f, in_all[0] + beta_sum);
      weights[i] = first_order[i] = a * (b * per_all);
#if COLUMNS == 2
      exponents[i] = 0.5f * (in_all[1] * per_all * per_all - __fdividef(in_doc[1], a * a) -
                             __fdividef(in_word[1], b * b));
      weights[i] *= __expf(exponents[i]);
#endif
      if (topic_of(i) >= n_topics) weights[i] = 0.f;
      sum += weights[i];
    }
    sum = block_sum(sum);
    if (COLUMNS == 2 && !(sum > 1e-20f && sum < 1e30f))
      sum = reweigh(first_order, exponents, weights);

    EACH_OWNED(i) {
      int code = encode(__fdividef(weights[i], sum));
      float old = decode(state.at[0][i]), p = decode(code);
      state.at[0][i] = code;
#pragma unroll
      for (int c = 0; c < COLUMNS; c++) {
        long long change = in_units(units, c, p) - in_units(units, c, old);
        word.at[c][i] += change, totals.at[c][i] += change;
        doc.at[c][i] += count * (moment(c, p) - moment(c, old));
      }
    }
    codes.store(state, cell.item);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_TOGETHER)
sample(const Cell *cells, const int *tile_start, int n_processors, int n_topics, long long *totals,
       int *progress, float *doc_topic, long long *word_topic, Code *codes, const float *alpha,
       float beta, float beta_sum, float unit) {
  Variational rule{{doc_topic, n_topics}, {word_topic, n_topics}, {codes, n_topics}, n_topics,
                   beta, beta_sum, unit, 1.f / unit, {}, {}};
  Table<const float, 1, float>{alpha, n_topics}.load(rule.alpha, 0);
  run_grid(rule, {cells, tile_start, n_processors, progress}, Variational::Fixed{totals, n_topics});
}

// A thread block owns a document, and a thread sums its own topics over the cells, in order.
extern "C" __global__ void __launch_bounds__(THREADS)
sum_docs(const int *doc_start, const float *counts, const Code *codes, int n_topics,
         float *doc_topic) {
  int first = doc_start[blockIdx.x], end = doc_start[blockIdx.x + 1];
  for (int topic = threadIdx.x; topic < n_topics; topic += THREADS) {
    float sums[COLUMNS] = {};
#pragma unroll 8
    for (int cell = first; cell < end; cell++) {
      float p = decode(__ldg(codes + (long long)cell * n_topics + topic));
#pragma unroll
      for (int c = 0; c < COLUMNS; c++) sums[c] += __ldg(counts + cell) * moment(c, p);
    }
    for (int c = 0; c < COLUMNS; c++)
      doc_topic[((long long)blockIdx.x * COLUMNS + c) * n_topics + topic] = sums[c];
  }
}

// A thread block owns a cell, and adds it to its word's row if that is among the rows given.
extern "C" __global__ void __launch_bounds__(THREADS)
add_words(const int *words, const float *counts, const Code *codes, int n_topics, float unit,
          int first_word, int n_words, unsigned long long *word_topic) {
  long long cell = blockIdx.x, word = words[cell] - first_word;
  if (word < 0 || word >= n_words) return;
  for (int topic = threadIdx.x; topic < n_topics; topic += THREADS)
    for (int c = 0; c < COLUMNS; c++)
      atomicAdd(word_topic + (word * COLUMNS + c) * n_topics + topic,
                (unsigned long long)in_units(counts[cell] * unit, c,
                                             decode(codes[cell * n_topics + topic])));
}
