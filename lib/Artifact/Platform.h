// What differs from one operating system to the next: the object format, the
// linker, the system's libraries, and how the weights are attached.
//
// Each system has a file in Platforms/, and one in lib/Runtime/Systems.

#pragma once

#include "lib/Artifact/Embedded.h"
#include "lib/Artifact/RuntimeLayouts.h"
#include "lib/Support/Parallel.h"
#include "llvm/TargetParser/Triple.h"

namespace llvm {
class Constant;
class Module;
} // namespace llvm

namespace onnxc {

class PackedWeights;

enum class OutputKind : uint8_t { SharedLibrary, Archive, Object };

struct LinkJob {
  OutputKind kind;
  /// The paths of objects and archives. Only `entry` stays visible of what the
  /// compiler has defined in them.
  std::vector<std::string> inputs;
  std::string entry;
  /// The name by which programs will ask for a shared library.
  std::string libraryName;
  /// Whether the program that loads a shared library may define custom ops.
  bool allowsUndefined = false;
  std::string output;
};

class Platform {
public:
  /// The triple is as the user gives it, or empty for this machine's. Throws if
  /// it is not supported.
  static std::unique_ptr<Platform> create(StringRef triple);
  virtual ~Platform() = default;

  /// As LLVM spells it.
  const llvm::Triple triple;
  const RuntimeFiles &runtime;
  const RuntimeLayouts &layouts() const { return runtimeLayouts; }

  /// What the ending of a file's name asks for. Throws if this system has no
  /// such output.
  virtual OutputKind kindOf(StringRef output) const = 0;
  virtual bool hasHeap() const { return true; }
  /// Whether a program can load a GPU's driver.
  virtual bool loadsLibraries() const { return true; }

  /// Whether every installation of the system defines this symbol.
  virtual bool provides(StringRef symbol) const = 0;

  /// Makes a global for embedded weights. It may leave their bytes to `write`.
  virtual llvm::Constant *placeWeights(llvm::Module &module,
                                       const PackedWeights &weights) const = 0;

  /// Links the inputs to one file. For an archive, that is its one member.
  virtual void link(const LinkJob &job) const = 0;

  /// Writes the artifact, from what `link` has made of the job and from the
  /// embedded weights, which may be null.
  virtual void write(const LinkJob &job, std::string linked,
                     const PackedWeights *weights, Jobs jobs,
                     raw_ostream &os) const = 0;

protected:
  /// `runtimeName` is a row of lib/Runtime/CMakeLists.txt.
  Platform(llvm::Triple triple, StringRef runtimeName)
      : triple(std::move(triple)), runtime(runtimeFiles(runtimeName)),
        runtimeLayouts(runtime.layouts) {}

private:
  RuntimeLayouts runtimeLayouts;
};

/// Each gives null for a triple that is another system's.
std::unique_ptr<Platform> createLinux(const llvm::Triple &triple);
std::unique_ptr<Platform> createFirmware(const llvm::Triple &triple);

} // namespace onnxc
