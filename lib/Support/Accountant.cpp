#include "lib/Support/Accountant.h"
#include "llvm/ADT/DenseSet.h"

namespace onnxc {

void Accountant::propose(StringRef device, NodeCost cost) {
  int64_t step = cost.step;
  devices[device.str()].pending[step] = std::move(cost);
}

bool Accountant::fits(StringRef device) const {
  auto found = devices.find(device);
  if (found == devices.end())
    return true;
  const Books &books = found->second;
  if (!books.budget ||
      books.ceiling + add(books.pending).total() <= *books.budget)
    return true;
  books.ceiling = add(books.committed).total();
  Nodes all = books.pending;
  all.insert(books.committed.begin(), books.committed.end());
  return add(all).total() <= *books.budget;
}

void Accountant::commit() {
  for (Books &books : llvm::make_second_range(devices)) {
    books.ceiling += add(books.pending).total();
    for (auto &[step, cost] : std::exchange(books.pending, {}))
      books.committed[step] = std::move(cost);
  }
}

void Accountant::abandon() {
  for (Books &books : llvm::make_second_range(devices))
    books.pending.clear();
}

Account Accountant::account(StringRef device) const {
  auto books = devices.find(device);
  return books == devices.end() ? Account() : add(books->second.committed);
}

Account Accountant::add(const Nodes &nodes) {
  Account account;
  DenseSet<const void *> charged;
  std::map<int64_t, int64_t> changes;
  auto hold = [&](NodeCost::Result memory) {
    changes[memory.first] += memory.bytes;
    changes[memory.last + 1] -= memory.bytes;
  };
  for (const auto &[step, node] : nodes) {
    int64_t fresh = node.unplannedBytes;
    for (NodeCost::Weight weight : node.weights)
      if (charged.insert(weight.identity).second) {
        account.weights += weight.bytes;
        fresh += weight.bytes;
      }
    for (NodeCost::Result result : node.results) {
      hold(result);
      fresh += result.bytes;
    }

    WorkspaceSource source = node.estimated  ? node.profiled
                                                   ? WorkspaceSource::Larger
                                                   : WorkspaceSource::Estimator
                             : node.profiled ? WorkspaceSource::Profile
                                             : WorkspaceSource::Fallback;
    ++account.nodesBySource[llvm::to_underlying(source)];
    int64_t estimate = node.estimated.value_or(0);
    hold({estimate, step, step});
    account.unplanned +=
        source == WorkspaceSource::Fallback
            ? fresh / 2
            : std::max<int64_t>(node.profiled.value_or(0) - estimate, 0);
  }

  int64_t alive = 0;
  for (auto [step, change] : changes) {
    alive += change;
    if (alive > account.peak)
      std::tie(account.peak, account.peakStep) = std::pair(alive, step);
  }
  return account;
}

} // namespace onnxc
