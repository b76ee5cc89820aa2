// The untuned dense kernel, against which faster samplers' quality is judged: one batch, float32
// arithmetic on whole int32 rows, and no document ever cut.
//
// A warp owns one document after another, and a lane every 32nd topic. Shared memory holds the
// topics' scales and, in 16 bits, each warp's document's counts.

#include "../dask_gpulda/gpu/kernels/gibbs.cuh"

// `totals` is topic_total + V beta, and `scales` its inverse.
__device__ void sample_document(int doc, const int *doc_start, const int *words, const int *topics,
                                int *drawn, const int *word_topic, const float *totals,
                                int n_topics, float alpha, float beta, const float *scales, Key key,
                                unsigned short *doc_topic) {
  int lane = threadIdx.x % 32;
  for (int k = lane; k < n_topics; k += 32) doc_topic[k] = 0;
  __syncwarp();
  if (lane == 0)
    for (int token = doc_start[doc]; token < doc_start[doc + 1]; token++) doc_topic[topics[token]]++;
  __syncwarp();

  for (int token = doc_start[doc]; token < doc_start[doc + 1]; token++) {
    const int *row = word_topic + (long long)words[token] * n_topics;
    for (int k = 32 * lane; k < n_topics; k += 32 * 32) asm("prefetch.global.L2 [%0];" ::"l"(row + k));
    int old = topics[token];
    float own = (doc_topic[old] - 1 + alpha) * (row[old] - 1 + beta) / (totals[old] - 1);
    auto weigh = [&](int k) {
      float weight = (doc_topic[k] + alpha) * (__ldg(row + k) + beta) * scales[k];
      return k == old ? own : weight;
    };
    float sum = 0.f;
    int k = lane;
    for (; k + 32 * 8 < n_topics; k += 32 * 32) {  // 32 loads in flight, where the row is long
      float weights[32];
#pragma unroll
      for (int i = 0; i < 32; i++) weights[i] = weigh(min(k + 32 * i, n_topics - 1));
#pragma unroll
      for (int i = 0; i < 32; i++) sum += k + 32 * i < n_topics ? weights[i] : 0.f;
    }
#pragma unroll 4
    for (; k < n_topics; k += 32) sum += weigh(k);
    float through = running_sum<32>(sum);
    float target = uniform(subkey(key, token)) * __shfl_sync(ALL, through, 31);
    int chosen = min(__popc(__ballot_sync(ALL, through <= target)), 31), topic = old;
    target -= __shfl_sync(ALL, through - sum, chosen);
    for (int first = chosen; first < n_topics; first += 32 * 32) {
      int k = first + 32 * lane;
      float running = running_sum<32>(k < n_topics ? weigh(k) : 0.f);
      if (unsigned found = __ballot_sync(ALL, k < n_topics && running > target)) {
        topic = first + 32 * (__ffs(found) - 1);
        break;
      }
      target -= __shfl_sync(ALL, running, 31);
    }
    __syncwarp();
    if (lane == 0) doc_topic[old]--, doc_topic[topic]++, drawn[token] = topic;
    __syncwarp();
  }
}

extern "C" __global__ void __launch_bounds__(512, 1)
sample(const int *doc_start, int n_docs, const int *words, const int *topics, int *drawn,
       const int *word_topic, const float *totals, int n_topics, float alpha, float beta, Key key) {
  extern __shared__ float scales[];
  for (int k = threadIdx.x; k < n_topics; k += blockDim.x) scales[k] = 1.f / totals[k];
  __syncthreads();
  int warp = threadIdx.x / 32, n_warps = blockDim.x / 32;
  unsigned short *doc_topic = (unsigned short *)(scales + n_topics) + warp * n_topics;
  for (int doc = blockIdx.x * n_warps + warp; doc < n_docs; doc += gridDim.x * n_warps)
    sample_document(doc, doc_start, words, topics, drawn, word_topic, totals, n_topics, alpha, beta,
                    scales, key, doc_topic);
}

// A thread owns a token, and moves it from its old topic, if it has one, to its new one.
extern "C" __global__ void __launch_bounds__(256)
apply(const int *words, const int *topics, const int *drawn, int n_tokens, int *word_topic,
      int n_topics) {
  int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= n_tokens || topics[token] == drawn[token]) return;
  int *row = word_topic + (long long)words[token] * n_topics;
  if (topics[token] >= 0) atomicAdd(row + topics[token], -1);
  atomicAdd(row + drawn[token], 1);
}
