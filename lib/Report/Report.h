// What a compile has planned, for people and for programs.

#pragma once

#include "lib/Report/Summary.h"

namespace onnxc {

struct Report {
  std::string model, cpu;
  const Summary &summary;
  std::vector<std::string> tradeoffs;
  /// Zero if no code was generated.
  int64_t codeBytes = 0;

  /// For `--dump memory`.
  std::string asText() const;
  std::string asJson() const;
  /// One page that needs no other file.
  std::string asHtml() const;

  /// That of the GPU comes first.
  SmallVector<const MemoryMap *> maps() const;
  /// The map of the memory that a launch works in.
  const MemoryMap &mapOf(const Summary::Launch &launch) const;
  /// The figures at the head of a device's part of the text and of the page.
  std::vector<std::pair<std::string, std::string>>
  figures(const MemoryMap &map) const;
};

} // namespace onnxc
