#include "passes/Plan/Occupancy.h"

#include "llvm/ADT/SetVector.h"

namespace onnxc {

Occupancy::Occupancy(int64_t steps) : nodes(2 * llvm::PowerOf2Ceil(steps)) {}

void Occupancy::eachNode(Lifetimes::Span life,
                         function_ref<void(size_t, bool)> visit) const {
  auto descend = [&](auto &self, size_t node, int64_t first,
                     int64_t count) -> void {
    if (life.last < first || first + count <= life.first)
      return;
    bool isWhole = life.contains(first) && life.contains(first + count - 1);
    visit(node, isWhole);
    if (isWhole)
      return;
    self(self, 2 * node, first, count / 2);
    self(self, 2 * node + 1, first + count / 2, count / 2);
  };
  descend(descend, 1, 0, std::ssize(nodes) / 2);
}

static void mergeRange(std::vector<ByteRange> &all, ByteRange added) {
  auto first = llvm::partition_point(
      all, [&](const ByteRange &other) { return other.second < added.first; });
  auto end = first;
  for (; end != all.end() && end->first <= added.second; ++end)
    added = {std::min(added.first, end->first),
             std::max(added.second, end->second)};
  all.insert(all.erase(first, end), added);
}

void Occupancy::take(Lifetimes::Span life, ByteRange range) {
  eachNode(life, [&](size_t node, bool isWhole) {
    mergeRange(nodes[node].sometime, range);
    if (isWhole)
      mergeRange(nodes[node].throughout, range);
  });
}

SmallVector<ByteRange> Occupancy::during(Lifetimes::Span life) const {
  SmallVector<ByteRange> taken;
  eachNode(life, [&](size_t node, bool isWhole) {
    llvm::append_range(taken,
                       isWhole ? nodes[node].sometime : nodes[node].throughout);
  });
  llvm::sort(taken);
  return taken;
}

SmallVector<Value> Skyline::cover(Lifetimes::Span life, Value buffer) {
  if (life.last < life.first)
    return {};
  auto cutAt = [&](int64_t step) { return tops.emplace(step, at(step)).first; };
  auto first = cutAt(life.first), end = cutAt(life.last + 1);
  SetVector<Value, SmallVector<Value>> below;
  for (Value top : llvm::make_second_range(llvm::make_range(first, end)))
    if (top)
      below.insert(top);
  tops.erase(std::next(first), end);
  first->second = buffer;
  return below.takeVector();
}

} // namespace onnxc
