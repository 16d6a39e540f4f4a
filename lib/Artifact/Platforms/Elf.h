// What the systems that use ELF have in common.

#pragma once

#include "lib/Artifact/Platform.h"

namespace onnxc::elf {

/// Links the job's inputs to one object, without the code that its entry does
/// not reach. Hidden symbols become local, so that a program can link several
/// models.
void linkObject(const LinkJob &job);

/// The largest that the system may have on this processor.
uint64_t pageBytes(const llvm::Triple &triple);

// The assembler and the linker would each hold two copies of the weights. So
// both see only an empty section of the right size, and the bytes are appended
// to the finished file.

/// Linkers keep `.lrodata` out of the 2 GiB that code must be able to reach.
constexpr StringLiteral weightsSection = ".lrodata.onnxc";

llvm::Constant *addWeightsSection(llvm::Module &module,
                                  const llvm::Triple &triple, uint64_t bytes);

/// Pads a file to a whole page, and points that section at what follows.
void openWeightsSection(std::string &file, const llvm::Triple &triple);

} // namespace onnxc::elf
