#include "lib/Import/StateBounds.h"

namespace onnxc {

using graph::InputRole;

/// The most tokens in one run. It sets the arena's size, and more would make a
/// prompt no faster.
constexpr int64_t tokensPerRun = 256;
/// An encoder's output may be longer than its decoder's context: Whisper's has
/// 1,500 frames for 448 tokens.
constexpr int64_t leastEncoderCapacity = 2048;

/// Empty for a static size.
static std::string nameOf(const Size &size) {
  return size.asSymbol() ? size.asSymbol()->name : "";
}

namespace {
class Bounder {
public:
  Bounder(ArrayRef<InputPort> inputs, ImportOptions &options)
      : inputs(inputs), roles(findRoles(inputs)), options(options) {}

  void unifyBatch();
  void unifyEncoderLength(ArrayRef<std::string> fromEncoder);
  void boundLengths(int64_t context);

private:
  bool isState(const InputPort &input) const {
    return options.state.contains(input.name);
  }
  /// Null if there is none.
  const InputPort *withRole(InputRole role) const;
  void bound(const Size &dim, int64_t least, int64_t most) {
    if (dim.asSymbol())
      options.dims.try_emplace(nameOf(dim), least, most);
  }
  void rename(InputPort &input, size_t axis, const Size &dim);

  SmallVector<InputPort> inputs;
  std::map<std::string, InputRole> roles;
  ImportOptions &options;
};
} // namespace

const InputPort *Bounder::withRole(InputRole role) const {
  for (const InputPort &input : inputs)
    if (roles.contains(input.name) && roles.at(input.name) == role)
      return &input;
  return nullptr;
}

void Bounder::rename(InputPort &input, size_t axis, const Size &dim) {
  Shape shape(input.type.getShape());
  if (shape[axis] == dim || !shape[axis].asSymbol() ||
      options.dims.contains(nameOf(shape[axis])))
    return;
  shape[axis] = dim;
  input.type = TensorType::get(shape, input.type.getElementType());
  std::vector<std::string> &spelled = options.shapes[input.name] = {};
  for (const Size &size : shape)
    spelled.push_back(size.isStatic() ? std::to_string(size.constantTerm())
                                      : nameOf(size));
}

/// The batch leads the first input that is no state. A dimension of the state
/// that has no name is taken for it, unless it may be the length of a cache.
void Bounder::unifyBatch() {
  const InputPort *first = llvm::find_if(inputs, [&](const InputPort &input) {
    return !isState(input) && input.type.getRank() >= 2;
  });
  if (first == inputs.end())
    return;
  Size batch = first->type.getShape().front();
  for (InputPort &input : inputs)
    for (size_t axis = 0;
         isState(input) && std::cmp_less(axis, input.type.getRank()); ++axis) {
      if (nameOf(input.type.getShape()[axis]) ==
              formatv("{0}_{1}", input.name, axis).str() &&
          (axis == 0 || !StringRef(input.name).contains("past")))
        rename(input, axis, batch);
      const Size &dim = input.type.getShape()[axis];
      if (dim == batch || StringRef(nameOf(dim)).contains_insensitive("batch"))
        bound(dim, 1, 1);
    }
}

/// Exporters give the length of cross-attention's keys a name of its own.
void Bounder::unifyEncoderLength(ArrayRef<std::string> fromEncoder) {
  const InputPort *encoded = withRole(InputRole::FirstRun);
  for (InputPort &input : inputs)
    if (encoded && llvm::is_contained(fromEncoder, input.name) &&
        input.type.getRank() == 4)
      rename(input, 2, encoded->type.getShape()[1]);
}

void Bounder::boundLengths(int64_t context) {
  int64_t piece = std::min(context, tokensPerRun);
  for (InputRole role : {InputRole::Tokens, InputRole::Embeddings})
    if (const InputPort *tokens = withRole(role)) {
      const Size &count = tokens->type.getShape()[1];
      bound(count, 1, piece);
      piece = count.asStatic().value_or(
          count.asSymbol() ? options.dims.at(nameOf(count)).second : piece);
    }
  // A run that would overfill the cache must get far enough to be told so.
  if (const InputPort *mask = withRole(InputRole::Mask))
    bound(mask->type.getShape().back(), 1,
          std::min(context + piece, maxDimension));
  for (const InputPort &input : inputs) {
    if (!roles.contains(input.name))
      continue;
    InputRole role = roles.at(input.name);
    if (role == InputRole::Positions)
      bound(input.type.getShape().back(), 1, piece);
    if (role == InputRole::FirstRun || role == InputRole::Ones)
      bound(input.type.getShape()[1], 1,
            std::max(context, leastEncoderCapacity));
  }
  for (const InputPort &input : inputs)
    if (isState(input))
      for (const Size &dim : input.type.getShape())
        bound(dim, 0, context);
}

void boundDimensions(ArrayRef<InputPort> inputs,
                     ArrayRef<std::string> fromEncoder,
                     ImportOptions &options) {
  Bounder bounder(inputs, options);
  bounder.unifyEncoderLength(fromEncoder);
  if (options.findsState || options.context)
    bounder.unifyBatch();
  if (options.context)
    bounder.boundLengths(*options.context);
}

} // namespace onnxc
