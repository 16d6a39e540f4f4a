// Chooses how large the pieces of a run's loops are.

#ifndef ONNXC_PIECES_H
#define ONNXC_PIECES_H

#include "Runtime.h"

// A run starts with one piece for each loop. If the arena is then larger than
// `room`, this makes the pieces as large as fit, or else as small as they go.
void fit_pieces(onnxc_context *context, uint64_t room);

#endif
