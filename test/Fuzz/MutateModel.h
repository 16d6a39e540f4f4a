// Most changes to a model's bytes leave no model. So this changes a field: a
// number, a name, or the length of a list.

#pragma once

#include <cstddef>

/// libFuzzer's own mutation. It returns the new size.
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t room);

size_t mutateModel(char *data, size_t size, size_t room, unsigned seed);
