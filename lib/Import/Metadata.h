// What a model says about itself.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace onnxc {

/// As `onnxc_metadata` has it. Each text may be any bytes.
struct Metadata {
  std::string producerName, producerVersion, domain, description;
  std::string graphName, graphDescription;
  std::optional<int64_t> version;
  /// The model's `metadata_props`.
  std::map<std::string, std::string> properties;
};

} // namespace onnxc
