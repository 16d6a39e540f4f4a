#include "tools/onnxc/Profile.h"

#include "lib/Config/JsonFile.h"

#include <chrono>

namespace onnxc::cli {

namespace json = llvm::json;

constexpr int profileFormatVersion = 1;

/// Times chains of multiply-adds, enough of them to hide their latency.
template <int lanes>
[[gnu::always_inline]] static inline double gigaflopsOfChains() {
  using Vector [[gnu::vector_size(lanes * sizeof(float))]] = float;
  constexpr int chains = 12, steps = 200'000;
  auto start = std::chrono::steady_clock::now();
  Vector sums[chains] = {};
#pragma unroll
  for (int chain = 0; chain < chains; ++chain)
    sums[chain] += static_cast<float>(chain + 3);
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (Vector &sum : sums)
      sum = sum * 0.75F + 0.25F;
  }
#pragma unroll
  for (Vector &sum : sums) [[maybe_unused]]
    volatile Vector kept = sum;
  std::chrono::duration<double, std::nano> taken =
      std::chrono::steady_clock::now() - start;
  return 2.0 * lanes * chains * steps / taken.count();
}

[[gnu::target("avx512f")]] static double peakWith512Bits() {
  return gigaflopsOfChains<16>();
}
[[gnu::target("avx2,fma")]] static double peakWith256Bits() {
  return gigaflopsOfChains<8>();
}

static double measurePeak() {
  double peak = 0;
  for (int attempt = 0; attempt < 20; ++attempt)
    peak = std::max(peak, __builtin_cpu_supports("avx512f") ? peakWith512Bits()
                          : __builtin_cpu_supports("avx2")
                              ? peakWith256Bits()
                              : gigaflopsOfChains<4>());
  return peak;
}

Profile::Profile(Session &session, int64_t runs)
    : model(*onnxc_model_of(session.context())), totals(model.launch_count),
      peak(measurePeak()) {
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
                                   {"share_of_peak", shareOfPeak(total)}});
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
                      {"kernels", kernels()},
                      {"traceEvents", std::move(events)}};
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
  os << formatv("one core peaks at {0:F0} GFLOP/s\n", peak);
}

} // namespace onnxc::cli
