// The routines: work that is serial by nature, which `graph.call` runs.
//
// Each is given its inputs and then its results in `tensors`. Below, `name(a,
// b) -> c [p]` lists those, and the parameters. An artifact holds only the
// routines that its model calls.

#ifndef ONNXC_ROUTINES_H
#define ONNXC_ROUTINES_H

#include "Runtime.h"

typedef onnxc_tensor tensor;

typedef struct onnxc_routine_call {
  onnxc_context *context;
  const tensor *tensors;
  const int64_t *parameters;
  onnxc_custom_op *function;
  const char *node;
} routine_call;

// Fails the run in the name of the node.
void refuse(const routine_call *call, const char *format, ...);

//===--- Collector.c ------------------------------------------------------===//

// These surround a loop whose trips use the heap, and the second ends each
// trip. enter_loop() -> i64[2], collect(that, results...) [their number],
// leave_loop()
onnxc_routine onnxc_routine_enter_loop, onnxc_routine_collect,
    onnxc_routine_leave_loop;

//===--- Ports.c ----------------------------------------------------------===//

// receive() -> the input as kernels see it [its position]
onnxc_routine onnxc_routine_receive;
// deliver(an output as kernels see it) [its position]
onnxc_routine onnxc_routine_deliver;

//===--- Containers.c -----------------------------------------------------===//

// box(x; rank) -> handle. The item has the last `rank` axes of x.
onnxc_routine onnxc_routine_box;
// shape(handle) -> i64[rank]
onnxc_routine onnxc_routine_shape;
// unbox(handle) -> x
onnxc_routine onnxc_routine_unbox;
// padded_shape(handle) -> i64[1 + n]: the rank, and then the shape with ones
// ahead of it.
onnxc_routine onnxc_routine_padded_shape;
// unbox_padded(handle) -> x, which has that shape
onnxc_routine onnxc_routine_unbox_padded;
// join(handles) -> handle [axis, whether that is a new one]
onnxc_routine onnxc_routine_join;
// zip(the handle of keys, values[rows, n]) -> handles[rows] of maps
onnxc_routine onnxc_routine_zip;

//===--- Search.c ---------------------------------------------------------===//

// constrain(f32 scores[rows, words], i32 sequences[rows, n], bool
// allowed[batch, words], repetition penalty, temperature) -> scores [see
// `rules` there]
onnxc_routine onnxc_routine_constrain;
// advance_beams(the best scores[batch, 2 * beams], their positions, length
// penalty, sequences, done, ended...) -> sequences, origins, done, sums,
// ended... [length, words, end token, padding, whether it stops early].
// `ended...` are the sequences that have ended, their scores and their counts.
onnxc_routine onnxc_routine_advance_beams;
// finish_beams(sums, length penalty, sequences, done, ended...) -> ended...
onnxc_routine onnxc_routine_finish_beams;

//===--- Selection.c ------------------------------------------------------===//

// sort(keys[rows, n, width]) -> i64[rows, k]: the positions of the k least of
// each row, in order. Keys are i32, i64 or strings; equal ones keep their
// order.
onnxc_routine onnxc_routine_sort;
// suppress(corners[batch, n, 4], i32 keys[batch, classes, n], overlap) ->
// picks[capacity, 3], count, scratch[n], f32 scratch[5, most per class]. The
// least key is the best, and a box with the greatest i32 is left out.
onnxc_routine onnxc_routine_suppress;
// positions_of_set(bool[n]) -> i64[the number that are set]
onnxc_routine onnxc_routine_positions_of_set;

//===--- Serial.c ---------------------------------------------------------===//

// determinant(f64[batch, n, n]) -> f64[batch], scratch[n, n]
onnxc_routine onnxc_routine_determinant;
// invert(f64[batch, n, n]) -> f64[batch, n, n], scratch[n, 2 * n]
onnxc_routine onnxc_routine_invert;
// warp(f32 costs[m, n]) -> the cheapest path backwards as i32[2, m + n], its
// length, scratch[m + 1, n + 1]
onnxc_routine onnxc_routine_warp;
// murmur(strings, or numbers of 4 or 8 bytes) -> 32 bits [the seed, the bytes]
onnxc_routine onnxc_routine_murmur;
// draw() -> u64, which no earlier call gave [the node's seed, whether it has
// one]
onnxc_routine onnxc_routine_draw;

//===--- Text.c -----------------------------------------------------------===//

// append(a, b) -> strings
onnxc_routine onnxc_routine_append;
// count_parts(x, delimiter) -> i64, and split(x, delimiter) -> strings[...,
// parts] [the most splits]. An empty delimiter is any run of white space.
onnxc_routine onnxc_routine_count_parts, onnxc_routine_split;
// translate(x, i32 from[n], i32 to[n]) -> strings, for code points in order
onnxc_routine onnxc_routine_translate;
// match(x, automaton) -> bool. An automaton is four tensors, which
// passes/Lower/Regex.cpp describes.
onnxc_routine onnxc_routine_match;
// count_tokens(x, automata...) -> i64, and tokenize(x, automata...) ->
// strings[..., tokens] [the number of automata, whether they match separators
// rather than tokens, the least code points in a token]
onnxc_routine onnxc_routine_count_tokens, onnxc_routine_tokenize;
// format(f32, f64, i64 or u64) -> strings, and parse(strings) -> f64, i64 or
// u64
onnxc_routine onnxc_routine_format, onnxc_routine_parse;

//===--- Custom.c ---------------------------------------------------------===//

// custom(names, inputs..., attributes...) -> outputs... [the number of inputs,
// of outputs; for each input whether it is given; for each output its type if
// it is a handle, else 0]
onnxc_routine onnxc_routine_custom;

//===--- Weights.c --------------------------------------------------------===//

// load(a streamed weight) -> its elements
onnxc_routine onnxc_routine_load;
// rows(a streamed table[n, ...], i64 rows) -> those rows, which must exist
onnxc_routine onnxc_routine_rows;

#endif
