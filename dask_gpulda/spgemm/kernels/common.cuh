// Types and searches for every kernel of the sparse product.

typedef int int32;
typedef long long int64;
typedef unsigned long long uint64;
typedef double float64;

constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr int NO_COLUMN = 0x7fffffff;

// Columns are kept in 1, 2 or 4 bytes, because reading them is most of the cost of a count.
__device__ inline int load_column(const void* columns, int bytes, int64 i) {
  if (bytes == 1) return __ldg((const unsigned char*)columns + i);
  if (bytes == 2) return __ldg((const unsigned short*)columns + i);
  return __ldg((const int*)columns + i);
}

// How many of n ascending items are less than `key`.
template <class T>
__device__ inline int count_below(const T* items, int n, T key) {
  int low = 0;
  while (n > 0) {
    const int half = n / 2;
    const bool below = items[low + half] < key;
    low += below ? n - half : 0;
    n = half;
  }
  return low;
}
