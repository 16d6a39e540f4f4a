#include "lib/Support/Accountant.h"

namespace onnxc {

static WorkspaceSource sourceOf(const NodeCost &node) {
  if (node.estimated)
    return node.profiled ? WorkspaceSource::Larger : WorkspaceSource::Estimator;
  return node.profiled ? WorkspaceSource::Profile : WorkspaceSource::Fallback;
}

void Accountant::propose(StringRef device, const NodeCost &node) {
  Books &books = devices[device.str()];
  Account &account = books.withPending;
  for (auto ended = books.ending.begin();
       ended != books.ending.end() && ended->first < node.step;
       ended = books.ending.erase(ended))
    books.alive -= ended->second;

  int64_t fresh = node.unplannedBytes;
  for (NodeCost::Weight weight : node.weights)
    if (books.charged.insert(weight.identity).second) {
      books.pendingWeights.push_back(weight.identity);
      account.weights += weight.bytes;
      fresh += weight.bytes;
    }
  for (NodeCost::Result result : node.results) {
    books.pendingResults.push_back(result);
    books.ending[result.last] += result.bytes;
    books.alive += result.bytes;
    fresh += result.bytes;
  }

  int64_t estimate = node.estimated.value_or(0);
  if (books.alive + estimate > account.peak) {
    account.peak = books.alive + estimate;
    account.peakStep = node.step;
  }
  WorkspaceSource source = sourceOf(node);
  ++account.nodesBySource[llvm::to_underlying(source)];
  account.unplanned +=
      source == WorkspaceSource::Fallback
          ? fresh / 2
          : std::max<int64_t>(node.profiled.value_or(0) - estimate, 0);
}

bool Accountant::fits(StringRef device) const {
  auto books = devices.find(device);
  return books == devices.end() || books->second.withPending.total() <=
                                       books->second.budget.value_or(INT64_MAX);
}

void Accountant::commit() {
  for (Books &books : llvm::make_second_range(devices)) {
    books.committed = books.withPending;
    books.pendingWeights.clear();
    books.pendingResults.clear();
  }
}

void Accountant::abandon() {
  for (Books &books : llvm::make_second_range(devices)) {
    books.withPending = books.committed;
    for (const void *weight : std::exchange(books.pendingWeights, {}))
      books.charged.erase(weight);
    for (auto [bytes, last] : std::exchange(books.pendingResults, {}))
      if (auto end = books.ending.find(last); end != books.ending.end()) {
        end->second -= bytes;
        books.alive -= bytes;
      }
  }
}

Account Accountant::account(StringRef device) const {
  auto books = devices.find(device);
  return books == devices.end() ? Account() : books->second.committed;
}

} // namespace onnxc
