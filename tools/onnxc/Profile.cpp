#include "tools/onnxc/Profile.h"

#include "lib/Config/JsonFile.h"
#include "tools/onnxc/Probes.h"
#include "llvm/ADT/MapVector.h"

namespace onnxc::cli {

namespace json = llvm::json;

constexpr int profileFormatVersion = 1;

Profile::Profile(Session &session, int64_t runs)
    : model(*onnxc_model_of(session.context())), totals(model.launch_count),
      peak(measurePeak()), copyRate(measureCopyRate()) {
  auto note = [](void *events, const onnxc_event *event) {
    static_cast<std::vector<onnxc_event> *>(events)->push_back(*event);
  };
  onnxc_trace(session.context(), note, &lastRun);
  for (int64_t run = 0; run < runs; ++run) {
    lastRun.clear();
    session.run();
    for (const onnxc_event &event : lastRun) {
      auto share = [&](auto amount) {
        return static_cast<double>(amount) / static_cast<double>(runs);
      };
      Totals &launch = totals[event.launch];
      launch.ms += share(event.end - event.start) / 1e6;
      launch.flops += share(event.flops);
      launch.bytes += share(event.bytes);
      launch.threads = std::max(launch.threads, event.threads);
    }
  }
  onnxc_trace(session.context(), nullptr, nullptr);
}

static json::Array nodesOf(const onnxc_launch &launch) {
  json::Array nodes;
  for (StringRef node : ArrayRef(launch.nodes, launch.node_count))
    nodes.push_back(jsonText(node));
  return nodes;
}

json::Array Profile::kernels() const {
  json::Array kernels;
  for (auto [index, total] : llvm::enumerate(totals)) {
    const onnxc_launch &launch = *model.launches[index];
    kernels.push_back(json::Object{{"name", launch.kernel},
                                   {"strategy", launch.strategy},
                                   {"nodes", nodesOf(launch)},
                                   {"mean_ms", total.ms},
                                   {"gflop_per_s", total.gigaflops()},
                                   {"gb_per_s", total.gigabytes()},
                                   {"share_of_peak", shareOfPeak(total)},
                                   {"share_of_limit", shareOfLimit(total)}});
  }
  return kernels;
}

json::Object Profile::file() const {
  json::Array events;
  for (const onnxc_event &event : lastRun) {
    const onnxc_launch &launch = *model.launches[event.launch];
    events.push_back(json::Object{
        {"name", launch.kernel},
        {"cat", launch.strategy},
        {"ph", "X"},
        {"pid", 1},
        {"tid", 1},
        {"ts", static_cast<double>(event.start - lastRun.front().start) / 1e3},
        {"dur", static_cast<double>(event.end - event.start) / 1e3},
        {"args", json::Object{{"nodes", nodesOf(launch)},
                              {"threads", event.threads},
                              {"flops", event.flops},
                              {"bytes", event.bytes}}}});
  }
  return json::Object{{"version", profileFormatVersion},
                      {"peak_gflop_per_s", peak},
                      {"copy_gb_per_s", copyRate},
                      {"kernels", kernels()},
                      {"traceEvents", std::move(events)}};
}

/// The launches of one kernel count together.
void Profile::printSlowKernels(raw_ostream &os, double wholeMs) const {
  constexpr double farFromLimit = 0.5, leastShareOfRun = 0.01;
  struct Loss {
    const onnxc_launch *first = nullptr;
    double ms = 0, limitMs = 0;
    double lostMs() const { return ms - limitMs; }
  };
  llvm::MapVector<StringRef, Loss> kernels;
  for (auto [index, total] : llvm::enumerate(totals)) {
    const onnxc_launch *launch = model.launches[index];
    Loss &loss =
        kernels.try_emplace(launch->kernel, Loss{launch}).first->second;
    loss.ms += total.ms;
    loss.limitMs += limitMs(total);
  }
  auto slow = llvm::filter_to_vector(
      llvm::make_second_range(kernels), [&](const Loss &loss) {
        return loss.limitMs < farFromLimit * loss.ms &&
               loss.lostMs() > leastShareOfRun * wholeMs;
      });
  std::ranges::stable_sort(slow, std::greater(), &Loss::lostMs);
  if (slow.empty()) {
    os << "no kernel is far from its limit\n";
    return;
  }
  os << formatv(
      "far from their limit:\n{0,9} {1,6} {2,8}  {3,-30} first node\n",
      "ms lost", "share", "of limit", "kernel");
  for (const Loss &loss : slow)
    os << formatv("{0,9:F4} {1,6:P1} {2,8:P0}  {3,-30} {4}\n", loss.lostMs(),
                  loss.lostMs() / wholeMs, loss.limitMs / loss.ms,
                  loss.first->kernel,
                  loss.first->node_count ? loss.first->nodes[0] : "");
}

void Profile::print(raw_ostream &os) const {
  double whole = 0;
  for (const Totals &total : totals)
    whole += total.ms;
  os << formatv("{0,9} {1,6} {2,8} {3,7} {4,6}  {5,-30} nodes\n", "ms", "share",
                "GFLOP/s", "of peak", "GB/s", "kernel");
  for (auto [index, total] : llvm::enumerate(totals)) {
    const onnxc_launch &launch = *model.launches[index];
    std::string arithmetic =
        total.flops > 0 ? formatv("{0,8:F1} {1,7:P0}", total.gigaflops(),
                                  shareOfPeak(total))
                              .str()
                        : "";
    os << formatv(
        "{0,9:F4} {1,6:P1} {2,16} {3,6:F1}  {4,-30} {5}\n", total.ms,
        total.ms / whole, arithmetic, total.gigabytes(), launch.kernel,
        llvm::make_range(launch.nodes, launch.nodes + launch.node_count));
  }
  os << formatv(
      "one core peaks at {0:F0} GFLOP/s, and copies memory at {1:F0} GB/s\n",
      peak, copyRate);
  printSlowKernels(os, whole);
}

} // namespace onnxc::cli
