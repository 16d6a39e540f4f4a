// Routines on numbers.

#include "Memory.h"
#include "Random.h"
#include "Routines.h"
#include "Strings.h"
#include "System.h"

//===--- Determinants and inverses ----------------------------------------===//

// Gaussian elimination with partial pivoting, of `n` rows that may be wider
// than that. What lies below the diagonal afterwards means nothing.
static double eliminate(const onnxc_context *context, double *m, int64_t n,
                        int64_t width) {
  double determinant = 1;
  for (int64_t k = 0; k < n && !stopped(context); ++k) {
    double *row = m + k * width;
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i)
      if (__builtin_fabs(m[i * width + k]) >
          __builtin_fabs(m[pivot * width + k]))
        pivot = i;
    for (int64_t j = k; j < width; ++j) {
      double moved = m[pivot * width + j];
      m[pivot * width + j] = row[j];
      row[j] = moved;
    }
    determinant *= pivot == k ? row[k] : -row[k];
    for (int64_t i = k + 1; i < n && row[k] != 0 && !stopped(context); ++i) {
      double factor = m[i * width + k] / row[k];
      for (int64_t j = k + 1; j < width; ++j)
        m[i * width + j] -= factor * row[j];
    }
  }
  return determinant;
}

void onnxc_routine_determinant(const routine_call *call) {
  const tensor *x = &call->tensors[0], *result = &call->tensors[1],
               *scratch = &call->tensors[2];
  for (int64_t i = 0; i < result->count && !stopped(call->context); ++i) {
    copy_elements(call->context, scratch->data,
                  (const double *)x->data + i * scratch->count,
                  scratch->count * sizeof(double));
    ((double *)result->data)[i] =
        eliminate(call->context, scratch->data, x->shape[1], x->shape[1]);
  }
}

// Eliminates the matrix with the identity beside it, and substitutes back.
void onnxc_routine_invert(const routine_call *call) {
  const tensor *x = &call->tensors[0];
  int64_t n = x->shape[1], width = 2 * n;
  double *m = call->tensors[2].data;
  for (int64_t at = 0; at < x->count && !stopped(call->context); at += n * n) {
    const double *matrix = (const double *)x->data + at;
    double *inverse = (double *)call->tensors[1].data + at;
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = 0; j < width; ++j)
        m[i * width + j] = j < n ? matrix[i * n + j] : j - n == i;
    eliminate(call->context, m, n, width);
    for (int64_t i = n - 1; i >= 0 && !stopped(call->context); --i) {
      double *row = m + i * width;
      for (int64_t k = i + 1; k < n; ++k)
        for (int64_t j = 0; j < n; ++j)
          row[n + j] -= row[k] * inverse[k * n + j];
      for (int64_t j = 0; j < n; ++j)
        inverse[i * n + j] = row[n + j] / row[i];
    }
  }
}

//===--- Dynamic time warping ---------------------------------------------===//

// How far back the cell is that a path comes from: the one diagonally before or
// the one above if that is strictly the cheapest, and else the one to the left.
static int64_t step_back(const float *cell, int64_t width) {
  float diagonal = cell[-width - 1], above = cell[-width], left = cell[-1];
  return diagonal < above && diagonal < left ? width + 1
         : above < diagonal && above < left  ? width
                                             : 1;
}

void onnxc_routine_warp(const routine_call *call) {
  const tensor *t = call->tensors;
  int64_t rows = t[0].shape[0], columns = t[0].shape[1], width = columns + 1;
  const float *costs = t[0].data;
  float *totals = t[3].data;
  for (int64_t i = 0; i <= rows && !stopped(call->context); ++i)
    for (int64_t j = 0; j <= columns; ++j) {
      float *cell = totals + i * width + j;
      if (i > 0 && j > 0)
        *cell = *costs++ + cell[-step_back(cell, width)];
      else
        *cell = i == j ? 0 : __builtin_inff();
    }

  int32_t *path = t[1].data;
  int64_t length = 0;
  for (int64_t at = rows * width + columns; at >= width && at % width > 0;
       at -= step_back(totals + at, width), ++length) {
    path[length] = (int32_t)(at / width - 1);
    path[rows + columns + length] = (int32_t)(at % width - 1);
  }
  *(int64_t *)t[2].data = length;
}

//===--- Hashes -----------------------------------------------------------===//

// MurmurHash3 for x86, of 32 bits.
static uint32_t murmur(onnxc_string key, uint32_t hash) {
  for (size_t at = 0; at < key.length; at += 4) {
    uint32_t word = 0;
    for (size_t k = 0; k < 4 && at + k < key.length; ++k)
      word |= (uint32_t)(unsigned char)key.data[at + k] << 8 * k;
    hash ^= __builtin_rotateleft32(word * 0xcc9e2d51, 15) * 0x1b873593;
    if (at + 4 <= key.length)
      hash = __builtin_rotateleft32(hash, 13) * 5 + 0xe6546b64;
  }
  hash ^= (uint32_t)key.length;
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

void onnxc_routine_murmur(const routine_call *call) {
  const tensor *x = &call->tensors[0];
  size_t bytes = call->parameters[1];
  for (int64_t i = 0; i < x->count && !stopped(call->context); ++i)
    ((uint32_t *)call->tensors[1].data)[i] =
        murmur(x->type == ONNXC_STRING
                   ? text_of(call->context, ((const uint64_t *)x->data)[i])
                   : (onnxc_string){(const char *)x->data + i * bytes, bytes},
               (uint32_t)call->parameters[0]);
}

//===--- Random numbers ---------------------------------------------------===//

// With no seed each draw asks the system, so that forked children differ too.
void onnxc_routine_draw(const routine_call *call) {
  onnxc_context *context = call->context;
  uint64_t seed = context->options.seed;
  if (seed == 0 && !call->parameters[1])
    seed = system_entropy();
  else if (seed == ONNXC_SEED_ZERO)
    seed = 0;
  uint64_t stream = scramble(scramble(seed) + call->parameters[0]);
  *(uint64_t *)call->tensors[0].data = scramble(stream + ++context->draws);
}
