// The names that exporters give to the ports of a model with state.

#pragma once

#include "dialects/Graph/Ops.h"

#include <map>

namespace onnxc {

/// An input of a model, before it is imported.
struct InputPort {
  std::string name;
  TensorType type;
};

/// The output that is the next value of each input that has one.
std::map<std::string, std::string> pairByNames(ArrayRef<StringRef> inputs,
                                               ArrayRef<StringRef> outputs);

/// The role of each input that has one. There are none unless one input has the
/// tokens.
std::map<std::string, graph::InputRole> findRoles(ArrayRef<InputPort> inputs);

} // namespace onnxc
