// The compiler reads the layouts of these structs from this file's debug
// information; see lib/Artifact/RuntimeLayouts.h.

#include "Runtime.h"

// All others are reached from these.
const onnxc_program_data *layout_of_program;
const onnxc_context *layout_of_context;
