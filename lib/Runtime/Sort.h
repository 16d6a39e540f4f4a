// Sorts unsigned words where they lie. A cancelled run may leave them unsorted.

#ifndef ONNXC_SORT_H
#define ONNXC_SORT_H

#include "Runtime.h"

void sort_words(const onnxc_context *context, uint64_t *words, int64_t count);

// Makes a heap, in which no word is less than its two children.
void heapify_words(const onnxc_context *context, uint64_t *words,
                   int64_t count);
// Replaces the word at a place of a heap by a smaller one.
void sift_word(uint64_t *heap, int64_t count, int64_t at, uint64_t word);

#endif
