// Numbers strings through a hash table with linear probing. A thread owns a string, which is
// `sizes[i]` bytes from `places[i]`. A slot holds a string's index plus one, or 0 if it is free.
// Strings are always compared byte by byte, so a collision of hashes costs only time.

#include "common.cuh"

struct String {
  const Byte* bytes;
  int size;

  // FNV-1a, and then a mix that carries its high bits down to those that choose the slot.
  __device__ unsigned hash() const {
    unsigned value = 2166136261u;
    for (int i = 0; i < size; ++i) value = (value ^ bytes[i]) * 16777619u;
    value = (value ^ value >> 16) * 0x85EBCA6Bu;
    return value ^ value >> 13;
  }

  __device__ bool operator==(String other) const {
    if (size != other.size) return false;
    for (int i = 0; i < size; ++i) {
      if (bytes[i] != other.bytes[i]) return false;
    }
    return true;
  }
};

// From Arrow's offsets, for strings whose bytes begin at `first_byte`.
extern "C" __global__ void __launch_bounds__(256)
place_strings(const long long* offsets, long long first_byte, unsigned* places, int* sizes,
              long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  places[i] = first_byte + offsets[i];
  sizes[i] = offsets[i + 1] - offsets[i];
}

extern "C" __global__ void __launch_bounds__(256) count_up(int* numbers, long long n) {
  if (const long long i = thread_index(); i < n) numbers[i] = i;
}

// Until `number_strings` has run, a string that equals an earlier one holds that one's index, in a
// form that no number and no gap has. The function is its own inverse.
__device__ inline int as_reference(int index) { return GAP - 1 - index; }

// The first of equal strings to reach the table takes the next number, so numbers are in no order.
extern "C" __global__ void __launch_bounds__(256)
insert_strings(const unsigned char* text, const unsigned* places, const int* sizes, int* table,
               unsigned mask, int* numbers, int* n_distinct, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  if (sizes[i] == GAP) {
    numbers[i] = GAP;
    return;
  }
  const String own{text + places[i], sizes[i]};
  for (unsigned slot = own.hash() & mask;; slot = (slot + 1) & mask) {
    // A slot never changes once it is taken, so only a free one needs the atomic operation.
    int held = table[slot];
    if (!held) held = atomicCAS(table + slot, 0, static_cast<int>(i) + 1);
    if (!held) {
      numbers[i] = atomicAdd(n_distinct, 1);
      return;
    }
    if (own == String{text + places[held - 1], sizes[held - 1]}) {
      numbers[i] = as_reference(held - 1);
      return;
    }
  }
}

// Gives every string its number, and every number a string and its size. If `dotted`, a token that
// has a dot inside is an abbreviation, and gets room for a final one.
extern "C" __global__ void __launch_bounds__(256)
number_strings(const unsigned char* text, const unsigned* places, const int* sizes, int dotted,
               int* numbers, int* examples, long long* spelled_sizes, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const int number = numbers[i];
  if (number < GAP) numbers[i] = numbers[as_reference(number)];
  if (number <= GAP) return;
  const Text own{text + places[i], 0, sizes[i]};
  const auto is_no_dot = [](int byte) { return byte != '.'; };
  examples[number] = i;
  spelled_sizes[number] = own.end + (dotted && own[0] != '\n' && own.skip(0, is_no_dot) < own.end);
}

// Lays the distinct strings end to end, as Arrow has them.
extern "C" __global__ void __launch_bounds__(256)
spell_strings(const unsigned char* text, const unsigned* places, const int* sizes,
              const int* examples, const long long* offsets, unsigned char* spelled, long long n) {
  const long long number = thread_index();
  if (number >= n) return;
  const String own{text + places[examples[number]], sizes[examples[number]]};
  for (long long i = 0; i < offsets[number + 1] - offsets[number]; ++i) {
    spelled[offsets[number] + i] = i < own.size ? own.bytes[i] : '.';
  }
}

// Each string's index among the listed ones, which were inserted in `table`, or GAP.
extern "C" __global__ void __launch_bounds__(256)
find_strings(const unsigned char* text, const unsigned* places, const int* sizes,
             const unsigned char* listed_text, const unsigned* listed_places,
             const int* listed_sizes, const int* table, unsigned mask, int* found, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const String own{text + places[i], sizes[i]};
  for (unsigned slot = own.hash() & mask;; slot = (slot + 1) & mask) {
    const int index = table[slot] - 1;
    if (index == GAP || own == String{listed_text + listed_places[index], listed_sizes[index]}) {
      found[i] = index;
      return;
    }
  }
}

// The high bits of the hashes, since a bucket's strings must still spread over a table's slots.
extern "C" __global__ void __launch_bounds__(256)
hash_strings(const unsigned char* text, const unsigned* places, const int* sizes, unsigned* hashes,
             long long n) {
  const long long i = thread_index();
  if (i < n) hashes[i] = String{text + places[i], sizes[i]}.hash() * 0x9E3779B1u >> 8;
}
