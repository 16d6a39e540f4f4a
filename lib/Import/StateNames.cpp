#include "lib/Import/StateNames.h"

namespace onnxc {

using graph::InputRole;

static SmallVector<std::string> namesOfPresent(StringRef input) {
  SmallVector<std::string> names;
  for (StringRef past : {"past_key_values", "past"})
    if (auto [before, after] = input.split(past); input.contains(past))
      names.push_back((before + "present" + after).str());
  return names;
}

/// As streaming models have them: `state` and `stateN`, `h_in` and `h_out`.
static SmallVector<std::string> namesOfNext(StringRef input) {
  StringRef stem = input;
  for (StringRef prefix : {"in_", "input_", "prev_", "old_"})
    stem.consume_front(prefix);
  for (StringRef suffix : {"_in", "_prev", "_old"})
    stem.consume_back(suffix);
  SmallVector<std::string> names;
  for (StringRef prefix : {"new_", "next_", "out_", "output_"})
    names.push_back((prefix + stem).str());
  for (StringRef suffix : {"N", "n", "_n", "_new", "_next", "_out"})
    names.push_back((stem + suffix).str());
  if (input.ends_with("0")) // An LSTM's `h0` and `hn`.
    names.push_back((input.drop_back() + "n").str());
  return names;
}

/// A streaming model's first input is its data, whatever its output is called.
std::map<std::string, std::string> pairByNames(ArrayRef<StringRef> inputs,
                                               ArrayRef<StringRef> outputs) {
  std::map<std::string, std::string> pairs;
  auto pair = [&](ArrayRef<StringRef> candidates, auto namesFor) {
    for (StringRef input : candidates)
      for (const std::string &output : namesFor(input))
        if (llvm::is_contained(outputs, output))
          pairs.emplace(input, output);
  };
  pair(inputs, namesOfPresent);
  if (pairs.empty() && !inputs.empty())
    pair(inputs.drop_front(), namesOfNext);
  return pairs;
}

namespace {
struct KnownInput {
  StringLiteral name;
  InputRole role;
  int64_t leastRank, mostRank;
};
} // namespace

/// Of two names for the tokens or their mask, the first that a model has
/// counts.
static constexpr KnownInput knownInputs[] = {
    {"decoder_input_ids", InputRole::Tokens, 2, 2},
    {"input_ids", InputRole::Tokens, 2, 2},
    {"tokens", InputRole::Tokens, 2, 2},
    {"inputs_embeds", InputRole::Embeddings, 3, 3},
    {"decoder_attention_mask", InputRole::Mask, 2, 2},
    {"attention_mask", InputRole::Mask, 2, 2},
    {"encoder_hidden_states", InputRole::FirstRun, 3, 3},
    {"encoder_attention_mask", InputRole::Ones, 2, 2},
    {"position_ids", InputRole::Positions, 2, 3},
    {"cache_position", InputRole::Positions, 1, 1},
    {"past_sequence_length", InputRole::PastLength, 0, 2},
    {"past_seq_len", InputRole::PastLength, 0, 2},
    {"write_indices", InputRole::PastLength, 1, 1},
    {"total_sequence_length", InputRole::TotalLength, 0, 2},
    {"total_seq_len", InputRole::TotalLength, 0, 2},
    {"nonpad_kv_seqlen", InputRole::TotalLength, 1, 1},
    {"seqlens_k", InputRole::LastPosition, 1, 2},
};

static bool hasTypeFor(InputRole role, Type element) {
  if (role == InputRole::Embeddings || role == InputRole::FirstRun)
    return isa<FloatType>(element);
  bool isMask = role == InputRole::Mask || role == InputRole::Ones;
  return element.isSignlessInteger(64) || element.isSignlessInteger(32) ||
         (isMask && element.isInteger(1));
}

std::map<std::string, InputRole> findRoles(ArrayRef<InputPort> inputs) {
  std::map<std::string, InputRole> roles;
  bool hasTokens = false, hasMask = false;
  for (auto [name, role, leastRank, mostRank] : knownInputs) {
    const InputPort *input =
        std::ranges::find(inputs, name, [](const InputPort &port) {
          return StringRef(port.name);
        });
    if (input == inputs.end() || input->type.getRank() < leastRank ||
        input->type.getRank() > mostRank ||
        !hasTypeFor(role, input->type.getElementType()))
      continue;
    bool isTokens = role == InputRole::Tokens || role == InputRole::Embeddings;
    if (isTokens ? !std::exchange(hasTokens, true)
                 : hasTokens && (role != InputRole::Mask ||
                                 !std::exchange(hasMask, true)))
      roles.emplace(name, role);
  }
  return roles;
}

} // namespace onnxc
