#include "StateCalls.h"

#include "Generate.h"
#include "SavedState.h"
#include "State.h"

const state_calls onnxc_runtime_state_calls = {
    .rewind = rewind_state,
    .save = save_state,
    .restore = restore_state,
    .select = select_sequences,
    .copy = copy_sequence,
    .generate = generate,
};
