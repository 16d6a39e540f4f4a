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
namespace plan {
struct Signature;
} // namespace plan

/// A WebAssembly module counts as a shared library.
enum class OutputKind : uint8_t { SharedLibrary, Archive, Object };

struct LinkJob {
  OutputKind kind;
  /// The paths of objects and archives. Only `entry` stays visible of what the
  /// compiler has defined in them.
  std::vector<std::string> inputs;
  std::string entry;
  /// Whether the program that loads a shared library may define custom ops.
  bool allowsUndefined = false;
  /// In a temporary folder. It has the name by which programs will ask for it.
  std::string output;
  const plan::Signature *signature = nullptr;
};

/// A file that goes beside a shared library, and differs in its ending.
struct Companion {
  StringLiteral ending, description;
  /// A regular expression for the start of such a file, if onnxc wrote it.
  StringLiteral mark;
};

/// All of a platform that is not code.
struct PlatformTraits {
  /// As LLVM spells it.
  llvm::Triple triple;
  /// A row of lib/Runtime/CMakeLists.txt.
  std::string runtimeName;
  /// The outputs, by the endings of their names.
  SmallVector<std::pair<StringLiteral, OutputKind>> endings;
  SmallVector<Companion, 0> companions = {};

  /// What `--cpu` is by default, where empty leaves that to the architecture.
  StringRef defaultCpu = "portable";
  bool choosesAmongCpus = true;
  bool hasHeap = true, hasGpuDriver = false;
  /// Whether its linker can make one object of several.
  bool mergesObjects = false;
  /// Whether its caller is JavaScript. That needs no header, and fetches all
  /// the weights as a file of their own.
  bool isForJavaScript = false;
};

class Platform : public PlatformTraits {
public:
  /// The triple is as the user gives it, or empty for this machine's. Throws if
  /// it is not supported. WebAssembly's system depends on the output's name.
  static std::unique_ptr<const Platform> create(StringRef triple,
                                                StringRef output = "");
  virtual ~Platform() = default;

  const RuntimeFiles &runtime;
  const RuntimeLayouts layouts;

  /// What the ending of a file's name asks for. Throws if this system has no
  /// such output.
  OutputKind kindOf(StringRef output) const;
  /// The first of the endings, which is a shared library's if there is one.
  StringRef usualEnding() const { return endings.front().first; }

  /// Whether every installation of the system, or of its toolchain, defines
  /// this symbol of an object.
  virtual bool provides(StringRef symbol) const = 0;

  /// Makes a global for embedded weights. By default it is a constant like any
  /// other; a platform may instead leave the bytes to `write`.
  virtual llvm::Constant *placeWeights(llvm::Module &module,
                                       const PackedWeights &weights) const;

  /// Links the inputs to the output, and writes its companions. For an archive
  /// the output is its one member. Unless the platform merges objects, only a
  /// shared library is linked.
  virtual void link(const LinkJob &job) const = 0;

  /// Writes the artifact, from what is linked and from the embedded weights,
  /// which may be null.
  virtual void write(const LinkJob &job, std::string linked,
                     const PackedWeights *weights, Jobs jobs,
                     raw_ostream &os) const;

protected:
  explicit Platform(PlatformTraits traits)
      : PlatformTraits(std::move(traits)), runtime(runtimeFiles(runtimeName)),
        layouts(runtime.layouts) {}
};

/// Each gives null for a triple that is another system's.
using PlatformFactory = std::unique_ptr<Platform>(const llvm::Triple &triple,
                                                  StringRef output);
PlatformFactory createLinux, createWindows, createApple, createWebAssembly,
    createFirmware;

} // namespace onnxc
