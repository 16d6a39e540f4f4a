// Routines that pick and order elements.

#include "Routines.h"
#include "Sort.h"
#include "Strings.h"

//===--- Sorting any keys -------------------------------------------------===//

// A row of keys, each of `width` numbers.
typedef struct ordering {
  const void *keys;
  int64_t type, width;
  const onnxc_context *context;
} ordering;

static inline int64_t key_at(const ordering *order, int64_t index) {
  return order->type == ONNXC_INT32 ? ((const int32_t *)order->keys)[index]
                                    : ((const int64_t *)order->keys)[index];
}

static inline bool precedes(const ordering *order, int64_t i, int64_t j) {
  for (int64_t k = 0; k < order->width; ++k) {
    int64_t a = key_at(order, i * order->width + k),
            b = key_at(order, j * order->width + k);
    if (a != b)
      return order->type == ONNXC_STRING
                 ? compare_texts(text_of(order->context, a),
                                 text_of(order->context, b)) < 0
                 : a < b;
  }
  return i < j;
}

// In a heap, each position comes after its two children in the order.
static void sift_down(const ordering *order, int64_t *heap, int64_t size,
                      int64_t at) {
  int64_t moving = heap[at];
  for (int64_t child = 2 * at + 1; child < size; child = 2 * at + 1) {
    child += child + 1 < size && precedes(order, heap[child], heap[child + 1]);
    if (precedes(order, heap[child], moving))
      break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = moving;
}

static void make_heap(const ordering *order, int64_t *heap, int64_t size) {
  for (int64_t at = size / 2 - 1; at >= 0 && !stopped(order->context); --at)
    sift_down(order, heap, size, at);
}

static void sort_heap(const ordering *order, int64_t *heap, int64_t size) {
  for (int64_t last = size - 1; last > 0 && !stopped(order->context); --last) {
    int64_t greatest = heap[0];
    heap[0] = heap[last];
    heap[last] = greatest;
    sift_down(order, heap, last, 0);
  }
}

// A heap of the best so far needs no other memory.
static void select_by_comparing(const ordering *order, int64_t length,
                                int64_t *best, int64_t wanted) {
  for (int64_t i = 0; i < wanted && !stopped(order->context); ++i)
    best[i] = i;
  make_heap(order, best, wanted);
  for (int64_t i = wanted; i < length && !stopped(order->context); ++i)
    if (precedes(order, i, best[0])) {
      best[0] = i;
      sift_down(order, best, wanted, 0);
    }
  sort_heap(order, best, wanted);
}

//===--- Sorting keys that fit one word with their positions --------------===//

// An entry is `(key - least) << shift | position`. Entries are distinct, and
// their order is that of a stable sort.
typedef struct packing {
  int64_t least;
  int shift;
} packing;

static const packing of_int32 = {INT32_MIN, 32};

static inline uint64_t entry_of(packing packing, int64_t key,
                                int64_t position) {
  return ((uint64_t)key - (uint64_t)packing.least) << packing.shift |
         (uint64_t)position;
}

// False if the keys and their positions take more than 64 bits.
static bool find_packing(const ordering *order, int64_t length,
                         packing *found) {
  if (order->width != 1 || order->type == ONNXC_STRING || length > UINT32_MAX)
    return false;
  *found = of_int32;
  if (order->type == ONNXC_INT32)
    return true;
  int64_t least = INT64_MAX, greatest = INT64_MIN;
  for (int64_t i = 0; i < length && !stopped(order->context); ++i) {
    int64_t key = key_at(order, i);
    least = key < least ? key : least;
    greatest = key > greatest ? key : greatest;
  }
  *found = (packing){least, 64 - __builtin_clzll(length)};
  return ((uint64_t)greatest - (uint64_t)least) >> (64 - found->shift) == 0;
}

enum { BLOCK = 16 };

// The compiler makes this a few comparisons of vectors.
static inline bool has_key_below(const int32_t *keys, int32_t limit) {
  int32_t any = 0;
  for (int i = 0; i < BLOCK; ++i)
    any |= -(keys[i] < limit);
  return any != 0;
}

// Few blocks hold a key that is better than the worst one kept, so most are
// passed over without touching the heap.
static void select_entries(const ordering *order, packing packing,
                           int64_t length, uint64_t *best, int64_t wanted) {
  for (int64_t i = 0; i < wanted && !stopped(order->context); ++i)
    best[i] = entry_of(packing, key_at(order, i), i);
  if (wanted < length)
    heapify_words(order->context, best, wanted);
  for (int64_t from = wanted; from < length && !stopped(order->context);
       from += BLOCK) {
    int64_t to = length - from < BLOCK ? length : from + BLOCK;
    if (order->type == ONNXC_INT32 && to - from == BLOCK &&
        !has_key_below((const int32_t *)order->keys + from,
                       (int32_t)((int64_t)(best[0] >> 32) + INT32_MIN)))
      continue;
    for (int64_t i = from; i < to; ++i) {
      uint64_t entry = entry_of(packing, key_at(order, i), i);
      if (entry < best[0])
        sift_word(best, wanted, 0, entry);
    }
  }
  sort_words(order->context, best, wanted);
  for (int64_t i = 0; i < wanted && !stopped(order->context); ++i)
    best[i] &= ((uint64_t)1 << packing.shift) - 1;
}

void onnxc_routine_sort(const routine_call *call) {
  const tensor *keys = &call->tensors[0], *result = &call->tensors[1];
  int64_t length = keys->shape[1], width = keys->shape[2],
          wanted = result->shape[1];
  int64_t row_bytes = length * width * (keys->type == ONNXC_INT32 ? 4 : 8);
  for (int64_t row = 0;
       wanted > 0 && row < keys->shape[0] && !stopped(call->context); ++row) {
    ordering order = {(const char *)keys->data + row * row_bytes, keys->type,
                      width, call->context};
    int64_t *best = (int64_t *)result->data + row * wanted;
    packing packing;
    if (find_packing(&order, length, &packing))
      select_entries(&order, packing, length, (uint64_t *)best, wanted);
    else
      select_by_comparing(&order, length, best, wanted);
  }
}

//===--- Non-maximum suppression ------------------------------------------===//

// The boxes that are kept, with a row for each of their four coordinates and
// one for their areas. A box has its two least coordinates first.
typedef struct kept_boxes {
  float *rows;
  int64_t capacity, count;
} kept_boxes;

static inline float area_of(const float *box) {
  return (box[2] - box[0]) * (box[3] - box[1]);
}

static inline float common_length(float from, float to, float other_from,
                                  float other_to) {
  return (to < other_to ? to : other_to) -
         (from > other_from ? from : other_from);
}

// The loop has no branch, so it tests a vector of boxes at a time.
static bool is_hidden(const float *box, const kept_boxes *kept, float overlap) {
  const float *rows = kept->rows;
  int64_t pitch = kept->capacity;
  int32_t any = 0;
  for (int64_t k = 0; k < kept->count; ++k) {
    float height = common_length(box[0], box[2], rows[k], rows[2 * pitch + k]),
          width = common_length(box[1], box[3], rows[pitch + k],
                                rows[3 * pitch + k]);
    float common = height * width,
          ratio = common / (area_of(box) + rows[4 * pitch + k] - common);
    any |= -((height <= 0 || width <= 0 ? 0 : ratio) > overlap);
  }
  return any != 0;
}

static void keep_box(const float *box, kept_boxes *kept) {
  for (int k = 0; k < 5; ++k)
    kept->rows[k * kept->capacity + kept->count] =
        k < 4 ? box[k] : area_of(box);
  ++kept->count;
}

// Returns their number.
static int64_t gather_candidates(const onnxc_context *context,
                                 const int32_t *keys, int64_t length,
                                 uint64_t *candidates) {
  int64_t count = 0;
  for (int64_t from = 0; from < length && !stopped(context); from += BLOCK) {
    int64_t to = length - from < BLOCK ? length : from + BLOCK;
    if (to - from == BLOCK && !has_key_below(keys + from, INT32_MAX))
      continue;
    for (int64_t i = from; i < to; ++i) {
      candidates[count] = entry_of(of_int32, keys[i], i);
      count += keys[i] != INT32_MAX;
    }
  }
  return count;
}

void onnxc_routine_suppress(const routine_call *call) {
  const tensor *t = call->tensors;
  int64_t classes = t[1].shape[1], length = t[1].shape[2];
  float overlap = *(const float *)t[2].data;
  int64_t (*picks)[3] = t[3].data, count = 0;
  uint64_t *candidates = t[5].data;
  for (int64_t row = 0;
       row < t[1].shape[0] * classes && !stopped(call->context); ++row) {
    const float *corners =
        (const float *)t[0].data + row / classes * length * 4;
    int64_t passing = gather_candidates(
        call->context, (const int32_t *)t[1].data + row * length, length,
        candidates);
    sort_words(call->context, candidates, passing);

    kept_boxes kept = {t[6].data, t[6].shape[1], 0};
    for (int64_t i = 0;
         i < passing && kept.count < kept.capacity && !stopped(call->context);
         ++i) {
      int64_t index = (uint32_t)candidates[i];
      if (is_hidden(corners + 4 * index, &kept, overlap))
        continue;
      keep_box(corners + 4 * index, &kept);
      picks[count][0] = row / classes;
      picks[count][1] = row % classes;
      picks[count++][2] = index;
    }
  }
  *(int64_t *)t[4].data = count;
}

//===--- Positions --------------------------------------------------------===//

// Which of 64 bools are set, as bits. The product moves the lowest bit of each
// byte into the top byte.
static uint64_t bits_of(const char *bools) {
  const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
  uint64_t bits = 0;
  for (int done = 0; done < 64; done += 8) {
    uint64_t word;
    __builtin_memcpy(&word, bools + done, sizeof word);
    word = ((((word & low_bits) + low_bits) | word) & ~low_bits) >> 7;
    bits |= word * 0x0102040810204080 >> 56 << done;
  }
  return bits;
}

void onnxc_routine_positions_of_set(const routine_call *call) {
  const char *bools = call->tensors[0].data;
  int64_t *next = call->tensors[1].data, length = call->tensors[0].count,
          room = call->tensors[1].count, from = 0;
  for (; from + 64 <= length && !stopped(call->context); from += 64)
    for (uint64_t bits = bits_of(bools + from); bits && room > 0;
         bits &= bits - 1, --room)
      *next++ = from + __builtin_ctzll(bits);
  for (; from < length && room > 0 && !stopped(call->context); ++from)
    if (bools[from]) {
      *next++ = from;
      --room;
    }
}
