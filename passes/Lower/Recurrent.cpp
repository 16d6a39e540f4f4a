// RNN, GRU and LSTM. The inputs of all steps are projected in one product, and
// a loop for each direction does what depends on the state.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

using Function = std::function<Expr(Expr)>;

/// Those of all directions in turn. Each takes as many of the listed parameters
/// as it has.
static SmallVector<Function>
activationsOf(Node &n, ArrayRef<StringRef> defaults, int64_t directions) {
  static constexpr struct {
    StringLiteral name;
    size_t parameters;
  } known[] = {{"Affine", 2},         {"Elu", 1},
               {"HardSigmoid", 2},    {"LeakyRelu", 1},
               {"Relu", 0},           {"ScaledTanh", 2},
               {"Sigmoid", 0},        {"Softplus", 0},
               {"Softsign", 0},       {"Tanh", 0},
               {"ThresholdedRelu", 1}};
  SmallVector<StringRef> names = n.options.contains("activations")
                                     ? n.texts("activations")
                                     : joined(defaults, defaults);
  if (names.size() < defaults.size() * directions)
    invalid("it has {0} activations, and needs {1}", names.size(),
            defaults.size() * directions);

  ArrayRef<float> unused[] = {n.reals("activation_alpha"),
                              n.reals("activation_beta")};
  SmallVector<Function> functions;
  for (StringRef name : names) {
    const auto *entry = llvm::find_if(
        known, [&](const auto &e) { return name.equals_insensitive(e.name); });
    if (entry == std::end(known))
      invalid("it has the unknown activation '{0}'", name);
    SmallVector<NamedAttribute> given;
    for (size_t k = 0; k < entry->parameters; ++k)
      if (!unused[k].empty()) {
        given.emplace_back(k ? "beta" : "alpha",
                           n.b.getF32FloatAttr(unused[k].front()));
        unused[k] = unused[k].drop_front();
      }
    functions.emplace_back([&n, op = entry->name, given](Expr x) -> Expr {
      return n.as(op, x, given)[0];
    });
  }
  return functions;
}

namespace {

/// One direction of a layer.
struct Cell {
  /// One of the equal parts of a last axis.
  Expr gate(Expr all, int64_t index, int64_t count = 1) const {
    return all.slice(all.rank() - 1, hidden * index, hidden * count);
  }
  Expr activate(size_t function, Expr x) const {
    if (n.attribute("clip"))
      x = min(max(x, -n.real("clip")), n.real("clip"));
    return functions[function](x);
  }

  Node &n;
  Size hidden;
  int64_t direction;
  ArrayRef<Function> functions;
  /// That of the state's product; the input's has been added already.
  Expr bias;
};

struct Layer {
  int64_t gates, states;
  ArrayRef<StringRef> activations;
  /// The next states, from the step's projected input and the old states.
  function_ref<SmallVector<Expr>(const Cell &, Expr x, ArrayRef<Expr> states)>
      step;
};

} // namespace

static int64_t directionsOf(Node &n) {
  return n.string("direction") == "bidirectional" ? 2 : 1;
}

/// Returns the last states, and then the first of them at each step.
static SmallVector<Expr> runDirection(const Cell &cell, const Layer &layer,
                                      Expr projected, ArrayRef<Expr> initial) {
  Node &n = cell.n;
  bool isBackward = cell.direction == 1 || n.string("direction") == "reverse";
  Size steps = projected.dim(0);
  SmallVector<Expr> results = n.b.loop(
      steps, {}, initial, [&](const Size &index, ArrayRef<Expr> states) {
        Size time = isBackward ? steps - 1 - index : index;
        graph::Builder::Trip trip{
            layer.step(cell, projected.take(0, time), states)};
        trip.collected = {trip.carried.front()};
        if (n[4]) {
          Expr isActive =
              n[4].cast(n.b.getI64Type()).reshape({projected.dim(1), 1}) > time;
          trip.collected = {select(isActive, trip.carried.front(), 0)};
          for (auto [next, old] : llvm::zip(trip.carried, states))
            next = select(isActive, next, old);
        }
        return trip;
      });
  if (isBackward)
    results.back() = results.back().flip(0);
  return results;
}

static Results lowerLayer(Node &n, const Layer &layer, const Size &hidden,
                          RecurrentProduct product) {
  expectRank(n[0], 3);
  if (n.attribute("hidden_size"))
    n.b.require(n.integer("hidden_size"), Relation::Equal, hidden,
                "its hidden_size is {0}, and its weights have {1}");
  bool isBatchFirst = n.attribute("layout") && n.integer("layout");
  auto timeFirst = [&](Expr x) {
    return isBatchFirst ? x.transpose({1, 0, 2}) : x;
  };
  Expr x = timeFirst(n[0]);
  int64_t directions = directionsOf(n);
  Size batch = x.dim(1), width = hidden * layer.gates;
  SmallVector<Function> functions =
      activationsOf(n, layer.activations, directions);
  Expr biases = n[3] ? n[3].reshape({directions, 2, width})
                     : n.b.zeros({directions, 2, width}, x.elementType());
  if (n[4])
    n.requireAll((n[4] >= 0) & (n[4].cast(n.b.getI64Type()) <= x.dim(0)),
                 "{0} of its lengths are out of range");

  SmallVector<SmallVector<Expr>> parts(layer.states + 1);
  for (int64_t direction : llvm::seq(directions)) {
    SmallVector<Expr> initial;
    for (int64_t k : llvm::seq(layer.states)) {
      if (n[5 + k])
        expectRank(n[5 + k], 3);
      initial.push_back(n[5 + k] ? timeFirst(n[5 + k])
                                       .reshape({directions, batch, hidden})
                                       .take(0, direction)
                                 : n.b.zeros({batch, hidden}, x.elementType()));
    }
    Expr own = biases.take(0, direction);
    Cell cell{
        n, hidden, direction,
        ArrayRef(functions).drop_front(direction * layer.activations.size()),
        own.take(0, 1)};
    Expr projected = product(x, /*ofState=*/false, direction)
                         .reshape({x.dim(0), batch, width}) +
                     own.take(0, 0);
    for (auto [part, value] :
         llvm::zip(parts, runDirection(cell, layer, projected, initial)))
      part.push_back(value.unsqueeze(value.rank() - 2));
  }

  Expr y = n.b.concat(parts.pop_back_val(), 1);
  Results results{isBatchFirst ? y.transpose({2, 0, 1, 3}) : y};
  for (ArrayRef<Expr> state : parts)
    results.emplace_back(timeFirst(n.b.concat(state, 0)));
  return results;
}

/// The standard's weights: `[directions, gates * hidden, features]`.
static Expr weightsOf(Node &n, bool ofState, int64_t direction, int64_t gates) {
  Expr all = n[ofState ? 2 : 1];
  return all.reshape({directionsOf(n), n[2].dim(2) * gates, all.dim(2)})
      .take(0, direction)
      .transposeMatrices();
}

static Size hiddenSizeOf(Node &n) {
  expectRank(n[1], 3);
  expectRank(n[2], 3);
  return n[2].dim(2);
}

static auto productBy(Node &n, int64_t gates) {
  return [&n, gates](Expr x, bool ofState, int64_t direction) -> Expr {
    return n.as("MatMul", {x, weightsOf(n, ofState, direction, gates)})[0];
  };
}

static Results lowerRNN(Node &n) {
  auto product = productBy(n, 1);
  auto step = [&](const Cell &cell, Expr x,
                  ArrayRef<Expr> h) -> SmallVector<Expr> {
    return {
        cell.activate(0, product(h[0], true, cell.direction) + cell.bias + x)};
  };
  return lowerLayer(n, {1, 1, {"Tanh"}, step}, hiddenSizeOf(n), product);
}

/// The gates are update, reset and candidate.
static Results lowerGRU(Node &n) {
  auto step = [&](const Cell &cell, Expr x,
                  ArrayRef<Expr> states) -> SmallVector<Expr> {
    Expr h = states[0],
         weights = weightsOf(n, /*ofState=*/true, cell.direction, 3);
    auto recur = [&](Expr from, int64_t first, int64_t count) {
      return from.matmul(cell.gate(weights, first, count)) +
             cell.gate(cell.bias, first, count);
    };
    Expr gates = cell.activate(0, recur(h, 0, 2) + cell.gate(x, 0, 2));
    Expr update = cell.gate(gates, 0), reset = cell.gate(gates, 1);
    Expr kept = n.integer("linear_before_reset") ? recur(h, 2, 1) * reset
                                                 : recur(reset * h, 2, 1);
    return {(1 - update) * cell.activate(1, kept + cell.gate(x, 2)) +
            update * h};
  };
  return lowerLayer(n, {3, 1, {"Sigmoid", "Tanh"}, step}, hiddenSizeOf(n),
                    productBy(n, 3));
}

/// The gates are input, output, forget and candidate.
Results lowerLstm(Node &n, const Size &hidden, RecurrentProduct product) {
  auto step = [&](const Cell &cell, Expr x,
                  ArrayRef<Expr> states) -> SmallVector<Expr> {
    Expr gates = product(states[0], true, cell.direction).reshape(x.shape()) +
                 cell.bias + x;
    auto open = [&](int64_t index, Expr memory) {
      Expr sum = cell.gate(gates, index);
      if (n[7])
        sum = sum + memory * n[7].reshape({directionsOf(n), 3, hidden})
                                 .take(0, cell.direction)
                                 .take(0, index);
      return cell.activate(0, sum);
    };
    Expr input = open(0, states[1]),
         forget = n.integer("input_forget") ? 1 - input : open(2, states[1]);
    Expr memory =
        forget * states[1] + input * cell.activate(1, cell.gate(gates, 3));
    return {open(1, memory) * cell.functions[2](memory), memory};
  };
  return lowerLayer(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step}, hidden,
                    product);
}

static constexpr StringLiteral recurrentAttributes =
    "direction=reverse|bidirectional *";
static constexpr Rule recurrentRules[] = {
    {"GRU", recurrentAttributes, lowerGRU},
    {"LSTM", recurrentAttributes,
     [](Node &n) { return lowerLstm(n, hiddenSizeOf(n), productBy(n, 4)); }},
    {"RNN", recurrentAttributes, lowerRNN},
};
constexpr Family recurrentOps{"", Family::Computes, recurrentRules};

} // namespace onnxc::lower
