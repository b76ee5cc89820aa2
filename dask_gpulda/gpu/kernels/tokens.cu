// Cells to tokens, their first topics, and the topic counts of long documents.
//
// Variants: TOPIC=uint8,uint16

#include "gibbs.cuh"

typedef unsigned char uint8;
typedef unsigned short uint16;

// A thread owns a cell, and writes its word once for each of its tokens.
extern "C" __global__ void __launch_bounds__(256)
expand(const int *cell_words, const int *cell_ends, int n_cells, int *words) {
  int cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell >= n_cells) return;
  int word = cell_words[cell], end = cell_ends[cell];
  for (int token = cell ? cell_ends[cell - 1] : 0; token < end; token++) words[token] = word;
}

// A thread owns a token, and finds its document by bisection.
extern "C" __global__ void __launch_bounds__(256)
first_topics(const int *doc_start, int n_docs, long long first_row, Key key, int n_topics,
             TOPIC *topics) {
  int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= doc_start[n_docs]) return;
  int doc = 0;
  for (int end = n_docs; end - doc > 1;) {
    int middle = doc + (end - doc) / 2;
    if (doc_start[middle] <= token) doc = middle;
    else end = middle;
  }
  topics[token] = below(subkey(subkey(key, first_row + doc), token - doc_start[doc]), n_topics);
}

// A block owns a span of a long document. The first topics are summed in shared memory, since with
// few topics every thread would queue for the same few addresses.
extern "C" __global__ void __launch_bounds__(256)
count_long(const Piece *spans, const TOPIC *topics, int n_topics, int *long_counts) {
  constexpr int NEAR = 1024;
  __shared__ int near[NEAR];
  Piece span = spans[blockIdx.x];
  int *row = long_counts + (long long)span.long_row * n_topics;
  for (int k = threadIdx.x; k < NEAR; k += blockDim.x) near[k] = 0;
  __syncthreads();
  for (int token = span.start + threadIdx.x; token < span.end; token += blockDim.x) {
    int topic = topics[token];
    if (topic < NEAR) atomicAdd(near + topic, 1);
    else atomicAdd(row + topic, 1);
  }
  __syncthreads();
  for (int k = threadIdx.x; k < NEAR; k += blockDim.x)
    if (near[k]) atomicAdd(row + k, near[k]);
}
