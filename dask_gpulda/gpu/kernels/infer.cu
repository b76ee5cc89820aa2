// Topic shares of documents under fixed topics, by expectation maximisation. No random numbers,
// and every sum in a fixed order.
//
// A thread block owns a document. A group of LANES lanes owns one cell at a time, and a lane 16
// topics of a stripe of 16 * LANES; past 512 topics there are several stripes. Shared memory holds
// each warp's part of the sum over cells.
//
// Variants: LANES=1,2,4,8,16,32

#include "warp.cuh"

constexpr int THREADS = 256, WARPS = THREADS / 32, GROUPS = THREADS / LANES, STRIPE = 16 * LANES;

// The lane's 16 entries of a stripe, in four 16-byte loads. `size` is what is left of the row.
__device__ __forceinline__ void load_stripe(const float *stripe, int size, int lane,
                                            float *values) {
#pragma unroll
  for (int four = 0; four < 4; four++) {
    int at = 4 * (four * LANES + lane);
    float4 loaded = at < size ? *(const float4 *)(stripe + at) : make_float4(0.f, 0.f, 0.f, 0.f);
    values[4 * four] = loaded.x, values[4 * four + 1] = loaded.y;
    values[4 * four + 2] = loaded.z, values[4 * four + 3] = loaded.w;
  }
}

__device__ __forceinline__ float dot(const float *a, const float *b) {
  float sum = 0.f;
#pragma unroll
  for (int i = 0; i < 16; i++) sum = fmaf(a[i], b[i], sum);
  return sum;
}

// The probability of a word, over all stripes.
__device__ __forceinline__ float word_prob(const float *row, const float *shares, int stride,
                                           int lane) {
  float sum = 0.f, probs[16], share[16];
  for (int stripe = 0; stripe < stride; stripe += STRIPE) {
    load_stripe(row + stripe, stride - stripe, lane, probs);
    load_stripe(shares + stripe, stride - stripe, lane, share);
    sum += dot(probs, share);
  }
  return group_sum<LANES>(sum);
}

__device__ __forceinline__ float block_sum(float value, float *by_warp) {
  value = group_sum<32>(value);
  __syncthreads();
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0.f;
  for (int warp = 0; warp < WARPS; warp++) sum += by_warp[warp];
  return sum;
}

// Rows of `word_probs` and `all_shares`, and `alpha`, are padded with zeros to `stride`. With
// `own_sums`, each document has its own row of `alpha`, and its own sum of that.
extern "C" __global__ void __launch_bounds__(THREADS)
infer(const long long *starts, const int *__restrict__ words, const float *__restrict__ counts,
      const float *__restrict__ word_probs, const float *alpha, float alpha_sum,
      const float *own_sums, int n_topics, int stride, int most_steps, float tolerance,
      float *ratios, float *all_shares) {
  __shared__ float gains[WARPS][STRIPE], by_warp[WARPS];
  int group = threadIdx.x / LANES, lane = threadIdx.x % LANES;
  long long first = starts[blockIdx.x];
  int n_cells = starts[blockIdx.x + 1] - first;
  words += first, counts += first;
  float *shares = all_shares + (long long)blockIdx.x * stride;
  bool striped = stride > STRIPE;
  if (own_sums) alpha += (long long)blockIdx.x * stride, alpha_sum = own_sums[blockIdx.x];

  float length = 0.f;
  for (int cell = threadIdx.x; cell < n_cells; cell += THREADS) length += counts[cell];
  for (int k = threadIdx.x; k < stride; k += THREADS) shares[k] = k < n_topics ? 1.f / n_topics : 0;
  float total = block_sum(length, by_warp) + alpha_sum;

  // Groups past the last cell repeat it with no weight, because a warp shuffles as one.
  int warp_group = threadIdx.x / 32 * (32 / LANES);
  for (int step = 0; step < most_steps; step++) {
    if (striped) {
      for (int lot = 0; lot + warp_group < n_cells; lot += GROUPS) {
        int cell = min(lot + group, n_cells - 1);
        float prob = word_prob(word_probs + (long long)words[cell] * stride, shares, stride, lane);
        if (lane == 0 && lot + group < n_cells) ratios[first + cell] = counts[cell] / prob;
      }
      __syncthreads();
    }
    float change = 0.f;
    for (int stripe = 0; stripe < stride; stripe += STRIPE) {
      float share[16], probs[16], gain[16] = {};
      load_stripe(shares + stripe, stride - stripe, lane, share);
      for (int lot = 0; lot + warp_group < n_cells; lot += GROUPS) {
        int cell = min(lot + group, n_cells - 1);
        load_stripe(word_probs + (long long)words[cell] * stride + stripe, stride - stripe, lane,
                    probs);
        float ratio = striped ? ratios[first + cell]
                            : __fdividef(counts[cell], group_sum<LANES>(dot(probs, share)));
        if (lot + group >= n_cells) ratio = 0.f;
#pragma unroll
        for (int i = 0; i < 16; i++) gain[i] = fmaf(ratio, probs[i], gain[i]);
      }
#pragma unroll
      for (int i = 0; i < 16; i++) {
        for (int apart = LANES; apart < 32; apart *= 2)
          gain[i] += __shfl_xor_sync(ALL, gain[i], apart);
        if (threadIdx.x % 32 < LANES)
          gains[threadIdx.x / 32][4 * (i / 4 * LANES + lane) + i % 4] = gain[i];
      }
      __syncthreads();
      for (int k = threadIdx.x; k < min(STRIPE, stride - stripe); k += THREADS) {
        float sum = 0.f, before = shares[stripe + k];
        for (int warp = 0; warp < WARPS; warp++) sum += gains[warp][k];
        float after = fmaf(sum, before, alpha[stripe + k]) / total;
        shares[stripe + k] = after;
        change += fabsf(after - before);
      }
      __syncthreads();
    }
    if (block_sum(change, by_warp) < tolerance) break;
  }
}

// The probability of each cell's word in its document.
extern "C" __global__ void __launch_bounds__(THREADS)
cell_probs(const long long *starts, const int *words, const float *word_probs,
           const float *all_shares, int stride, float *probs) {
  long long first = starts[blockIdx.x], end = starts[blockIdx.x + 1];
  const float *shares = all_shares + (long long)blockIdx.x * stride;
  for (long long lot = first; lot < end; lot += GROUPS) {
    long long cell = lot + threadIdx.x / LANES;
    const float *row = word_probs + (long long)words[cell < end ? cell : first] * stride;
    float prob = word_prob(row, shares, stride, threadIdx.x % LANES);
    if (cell < end && threadIdx.x % LANES == 0) probs[cell] = prob;
  }
}
