// Checks each block of external weights when a context first uses it.

#include "WeightsHashes.h"

#include "Message.h"
#include "WeightsFile.h"

enum { PAGE_BYTES = 4096 };

static const uint64_t prime1 = 0x9E3779B185EBCA87, prime2 = 0xC2B2AE3D27D4EB4F,
                      prime3 = 0x165667B19E3779F9, prime4 = 0x85EBCA77C2B2AE63;

static uint64_t rotate(uint64_t word, int bits) {
  return __builtin_rotateleft64(word, bits);
}

static uint64_t mix(uint64_t lane, uint64_t word) {
  return rotate(lane + word * prime2, 31) * prime1;
}

// XXH64, for a length that is a multiple of 32.
static uint64_t hash_page(const char *page, uint64_t bytes) {
  uint64_t lanes[4] = {prime1 + prime2, prime2, 0, -prime1};
  for (const char *at = page; at < page + bytes;)
#pragma unroll
    for (int i = 0; i < 4; ++i, at += sizeof(uint64_t)) {
      uint64_t word = 0;
      copy_bytes(&word, at, sizeof word);
      lanes[i] = mix(lanes[i], word);
    }
  uint64_t hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) +
                  rotate(lanes[2], 12) + rotate(lanes[3], 18);
#pragma unroll
  for (int i = 0; i < 4; ++i)
    hash = (hash ^ mix(0, lanes[i])) * prime1 + prime4;
  hash += bytes;
  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}

// Not inlined, so that only streaming needs the stack.
__attribute__((noinline)) static uint64_t
hash_stored_page(onnxc_context *context, uint64_t offset, uint64_t bytes) {
  char page[PAGE_BYTES];
  return read_weights(context, page, offset, bytes) ? hash_page(page, bytes)
                                                    : 0;
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

// Streamed weights are in memory only from `begin` to `end`.
static void check_block(onnxc_context *context, uint64_t block,
                        const char *content, uint64_t begin, uint64_t end) {
  uint64_t first = block * onnxc_program.weights.block_bytes,
           last = least(first + onnxc_program.weights.block_bytes,
                        onnxc_program.model.weights_bytes),
           hash = 0;
  for (uint64_t at = first; at < last; at += PAGE_BYTES) {
    uint64_t bytes = least(PAGE_BYTES, last - at);
    bool is_at_hand = !onnxc_program.weights.are_streamed ||
                      (begin <= at && at + bytes <= end);
    hash = hash * prime1 +
           (is_at_hand ? hash_page(content + (int64_t)(at - begin), bytes)
                       : hash_stored_page(context, at, bytes));
  }
  weights_checks *checks = context->weights_checks;
  if (hash == onnxc_program.weights.hashes[block])
    atomic_fetch_or_explicit(&checks->is_block_sound[block / 32],
                             1U << block % 32, memory_order_relaxed);
  else
    fail(context, ONNXC_INVALID_ARGUMENT,
         "'%s' is damaged or has been changed, between bytes %d and %d",
         checks->name, HEADER_BYTES + first, HEADER_BYTES + last);
}

void check_blocks(onnxc_context *context, const char *content, uint64_t offset,
                  uint64_t bytes) {
  uint64_t size = onnxc_program.weights.block_bytes,
           end = least(offset + bytes, onnxc_program.model.weights_bytes);
  for (uint64_t block = offset / size;
       offset < end && block * size < end && !stopped(context); ++block) {
    uint32_t word = atomic_load_explicit(
        &context->weights_checks->is_block_sound[block / 32],
        memory_order_relaxed);
    if (word == UINT32_MAX)
      block |= 31;
    else if (!(word >> block % 32 & 1))
      check_block(context, block, content, offset, end);
  }
}
