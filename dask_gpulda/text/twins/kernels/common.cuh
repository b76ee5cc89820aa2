// Every kernel here gives one item to each thread, and no thread waits for another. So the tests
// can also compile them for the host, and run the threads one after the other.

using Byte = unsigned char;

#pragma constants dask_gpulda.text.terms: GAP

__device__ inline long long thread_index() {
  return blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x;
}

__device__ inline bool is_space(int byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }
__device__ inline bool is_lower(int byte) { return byte >= 'a' && byte <= 'z'; }
__device__ inline bool is_letter(int byte) { return is_lower(byte | 0x20); }
__device__ inline bool continues_character(int byte) { return (byte & 0xC0) == 0x80; }

// The last of `n` places, from 0, whose `value` is at most `wanted`. The values ascend.
template <class Value, class Wanted>
__device__ long long last_at_most(long long n, Value value, Wanted wanted) {
  long long low = 0, high = n;
  while (high - low > 1) {
    const long long middle = (low + high) / 2;
    (value(middle) <= wanted ? low : high) = middle;
  }
  return low;
}

// A stretch of bytes. Reading outside it gives 0, which no pattern takes.
struct Text {
  const Byte* bytes;
  long long begin, end;

  __device__ int operator[](long long at) const { return at >= begin && at < end ? bytes[at] : 0; }

  // The first place from `at` whose byte fails the test.
  template <class Test>
  __device__ long long skip(long long at, Test test) const {
    while (at < end && test(bytes[at])) ++at;
    return at;
  }

  __device__ bool has(long long at, const char* word) const {
    for (; *word; ++word, ++at) {
      if ((*this)[at] != static_cast<Byte>(*word)) return false;
    }
    return true;
  }
};
