#include "Sort.h"

void sift_word(uint64_t *heap, int64_t count, int64_t at, uint64_t word) {
  for (int64_t child = 2 * at + 1; child < count; child = 2 * at + 1) {
    child += heap[child] < heap[child + (child + 1 < count)];
    if (heap[child] <= word)
      break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = word;
}

void heapify_words(const onnxc_context *context, uint64_t *words,
                   int64_t count) {
  for (int64_t at = count / 2 - 1; at >= 0 && !stopped(context); --at)
    sift_word(words, count, at, words[at]);
}

static void heapsort_words(const onnxc_context *context, uint64_t *words,
                           int64_t count) {
  heapify_words(context, words, count);
  for (int64_t last = count - 1; last > 0 && !stopped(context); --last) {
    uint64_t moved = words[last];
    words[last] = words[0];
    sift_word(words, last, 0, moved);
  }
}

static inline void put_in_order(uint64_t *a, uint64_t *b) {
  uint64_t low = *a < *b ? *a : *b, high = *a < *b ? *b : *a;
  *a = low;
  *b = high;
}

// Lomuto's partition, with no branch on the data, around the median of three
// words. Returns where that ends up.
static int64_t partition(const onnxc_context *context, uint64_t *words,
                         int64_t count) {
  uint64_t *last = words + count - 1;
  put_in_order(words, last);
  put_in_order(last, words + count / 2);
  put_in_order(words, last);
  uint64_t pivot = *last;
  int64_t below = 0;
  for (int64_t i = 0; i < count - 1 && !stopped(context); ++i) {
    uint64_t word = words[i];
    words[i] = words[below];
    words[below] = word;
    below += word < pivot;
  }
  *last = words[below];
  words[below] = pivot;
  return below;
}

// Quicksort. Heapsort takes over from it after too many uneven partitions.
static void introsort(const onnxc_context *context, uint64_t *words,
                      int64_t count, int depth) {
  enum { FEW = 10 };
  while (count > FEW) {
    if (depth-- == 0 || stopped(context)) {
      heapsort_words(context, words, count);
      return;
    }
    int64_t below = partition(context, words, count), above = count - below - 1;
    // Only the smaller side takes more of the stack.
    introsort(context, below < above ? words : words + below + 1,
              below < above ? below : above, depth);
    words += below < above ? below + 1 : 0;
    count = below < above ? above : below;
  }
  for (int64_t end = 1; end < count; ++end)
    for (int64_t i = end; i > 0; --i)
      put_in_order(words + i - 1, words + i);
}

void sort_words(const onnxc_context *context, uint64_t *words, int64_t count) {
  introsort(context, words, count, 2 * (64 - __builtin_clzll(count | 1)));
}
