#include "lib/Artifact/Cubin.h"

#include "lib/Artifact/Output.h"
#include "lib/Import/File.h"
#include "llvm/Support/Program.h"

namespace onnxc {

std::optional<std::string> assemble(cuda::DeviceCode &code) {
  llvm::ErrorOr<std::string> ptxas = llvm::sys::findProgramByName("ptxas");
  if (!ptxas || code.kernels.empty())
    return std::nullopt;
  TemporaryFolder folder;
  std::string log = folder.write("log", ""),
              cubin = folder.path("kernels.cubin");
  if (llvm::sys::ExecuteAndWait(*ptxas,
                                {*ptxas, "--gpu-name", code.gpu.name(), "-o",
                                 cubin, folder.write("kernels.ptx", code.ptx)},
                                std::nullopt, {std::nullopt, log, log}) != 0)
    return asText(readFile(log)).trim().str();
  code.cubin = asText(readFile(cubin));
  return std::nullopt;
}

} // namespace onnxc
