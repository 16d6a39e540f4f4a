#include "lib/Artifact/Output.h"
#include "lib/Config/MemoryProfile.h"
#include "tools/onnxc/Commands.h"

namespace onnxc::cli {

void runCommand(const RunFlags &flags) {
  Artifact artifact(flags.artifact);
  std::vector<HostValue> inputs = readInputs(artifact, flags);
  FileClaims claims = claimsOfRun(artifact, flags, inputs);
  if (!flags.memoryProfile.empty())
    claims.write(flags.memoryProfile, "--memory-profile");
  Session session(artifact.model(), artifact.completed(flags.runtime),
                  std::move(inputs));
  ArrayRef launches(artifact.model().launches, artifact.model().launch_count);
  std::vector<uint64_t> taken(launches.size());
  if (!flags.memoryProfile.empty())
    onnxc_profile_memory(session.context(), taken.data());
  session.run();

  bool usesNpy = llvm::any_of(flags.inputs, [](const auto &input) {
    return StringRef(input.second).ends_with_insensitive(".npy");
  });
  Outputs files;
  SmallVector<std::string> described;
  for (auto [index, port, tensor] :
       llvm::enumerate(artifact.outputs(), session.outputs())) {
    described.push_back(formatv("{0}: {1}", port->name, describe(tensor)));
    std::string path = formatv(
        "{0}/output_{1}.{2}", flags.outputDir, index,
        usesNpy && tensor.type && !tensor.type->numpy.empty() ? "npy" : "pb");
    if (flags.outputDir.empty())
      continue;
    claims.writeUnnamed(path, "--output-dir", valueFileMark);
    files.add(path, encodeValueFile(path, port->name, tensor));
  }
  if (!flags.memoryProfile.empty()) {
    MemoryProfile byNode;
    for (auto [launch, bytes] : llvm::zip(launches, taken))
      byNode[launch->node_count ? launch->nodes[launch->node_count - 1] : ""] +=
          static_cast<int64_t>(bytes);
    files.add(flags.memoryProfile, encodeMemoryProfile(byNode));
  }
  files.commit();
  llvm::outs() << formatv("{0:$[; ]}\n",
                          llvm::make_range(described.begin(), described.end()));
}

} // namespace onnxc::cli
