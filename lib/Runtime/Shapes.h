// Works out the sizes of a run from the shapes of its inputs and of its state.

#ifndef ONNXC_SHAPES_H
#define ONNXC_SHAPES_H

#include "Runtime.h"

// Gives the batch its symbols, and divides it into parts if its sequences
// differ. With no `rows` it has the first sequences, as many as the inputs say.
bool bind_sizes(onnxc_context *context, const onnxc_value *inputs,
                selection rows);

bool can_be_on(int32_t device, const onnxc_port *port);

#endif
