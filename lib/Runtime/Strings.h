// The numbers that stand for strings in kernels.

#ifndef ONNXC_STRINGS_H
#define ONNXC_STRINGS_H

#include "Runtime.h"

// A step of FNV-1a, for a hash that is kept less its basis and so starts at
// zero.
static inline uint64_t hash_byte(uint64_t hash, char byte) {
  const uint64_t basis = 0xcbf29ce484222325, prime = 0x100000001b3;
  return ((hash + basis) ^ (unsigned char)byte) * prime - basis;
}
// The number of a string, of which the heap keeps a copy.
uint64_t number_string(onnxc_context *context, onnxc_string text);
// Frees a number. False if it must stay taken, and its text with it.
bool forget_string(onnxc_context *context, uint64_t number);
onnxc_string text_of(const onnxc_context *context, uint64_t number);
// These convert `count` elements between the two forms.
void number_strings(onnxc_context *context, const onnxc_string *texts,
                    int64_t count, uint64_t *numbers);
void texts_of(const onnxc_context *context, const uint64_t *numbers,
              int64_t count, onnxc_string *texts);
int compare_texts(onnxc_string a, onnxc_string b);

#endif
