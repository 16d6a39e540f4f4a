// What goes with a WebAssembly module in place of a C header. Both files are
// those of lib/JavaScript, with the model's part filled in.

#pragma once

#include "dialects/Plan/Signature.h"
#include "lib/Artifact/RuntimeLayouts.h"
#include "llvm/Support/JSON.h"

namespace onnxc {

/// The ES module that loads `STEM.wasm` and `STEM.weights`.
std::string generateLoader(StringRef stem, StringRef entry);
/// Its types, for TypeScript.
std::string generateDeclarations(const plan::Signature &signature);

/// A regular expression for the start of either.
constexpr StringLiteral javaScriptMark = "^// Written by onnxc ";

/// What the loader must know of the C interface: the layouts of its structs,
/// and its element types.
llvm::json::Object describeInterface(const RuntimeLayouts &layouts);

} // namespace onnxc
