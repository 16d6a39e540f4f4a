// The ops of ai.onnx.ml that prepare features and present results.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

//===--- Numbers ----------------------------------------------------------===//

static Expr asFloats(Node &n, Expr x) { return x.cast(n.b.getF32Type()); }

/// A list with one entry, or one for each feature.
static Expr perFeature(Node &n, Attribute list, Expr x) {
  return n.constant(list).cast(x.elementType()).broadcastTo(x.shape());
}

static Results lowerScaler(Node &n) {
  Expr x = n[0].isFloat() ? n[0] : asFloats(n, n[0]);
  if (Attribute offset = n.firstOf({"offset"}))
    x = x - perFeature(n, offset, x);
  if (Attribute scale = n.firstOf({"scale"}))
    x = x * perFeature(n, scale, x);
  return asFloats(n, x);
}

static Results lowerNormalizer(Node &n) {
  expectRankAtLeast(n[0], 1);
  Expr x = asFloats(n, n[0]);
  int64_t axis = x.rank() - 1;
  StringRef kind = n.string("norm");
  Expr norm = kind == "MAX"  ? x.reduce(Combiner::Max, axis)
              : kind == "L1" ? abs(x).reduce(Combiner::Sum, axis)
                             : sqrt((x * x).reduce(Combiner::Sum, axis));
  return x / select(equal(norm, 0), 1, norm);
}

static Results lowerImputer(Node &n) {
  Expr x = n[0];
  Attribute values = n.firstOf(
      {x.isFloat() ? "imputed_value_floats" : "imputed_value_int64s"});
  if (!values)
    invalid("it has no imputed values of its input's type");
  double missing = n.real("replaced_value_float");
  Expr isMissing = !x.isFloat() ? equal(x, n.integer("replaced_value_int64"))
                   : std::isnan(missing) ? isNaN(x)
                                         : equal(x, missing);
  return select(isMissing, perFeature(n, values, x), x);
}

static Results lowerArrayFeatureExtractor(Node &n) {
  expectRankAtLeast(n[0], 1);
  return n.as("Gather",
              {n[0].rank() == 1 ? n[0].unsqueeze(0) : n[0], n[1].flatten()},
              n.option("axis", -1));
}

static Results lowerFeatureVectorizer(Node &n) {
  if (!n.attribute("inputdimensions"))
    invalid("it lacks the attribute 'inputdimensions'");
  SmallVector<Expr> parts;
  for (auto [x, width] : llvm::zip(
           n.inputs, boundedList(n, "inputdimensions", n.inputs.size(), 0))) {
    Expr samples = asSamples(asFloats(n, x));
    parts.push_back(n.b.pad(samples, {0, 0}, {samples.dim(0), width}));
  }
  return n.b.concat(parts, 1);
}

//===--- Categories -------------------------------------------------------===//

static Attribute listOf(Node &n, ArrayRef<StringRef> names) {
  Attribute list = n.firstOf(names);
  if (!list)
    invalid("it needs the attribute '{0}', or one like it", names.front());
  return list;
}

/// The value that goes with each element's key, or else the default of its
/// type.
static Expr translate(Node &n, Attribute keys, Expr values) {
  Type type = values.elementType();
  values = values.flatten();
  n.b.require(product(n.constant(keys).shape()), Relation::Equal, values.dim(0),
              "it has {0} keys and {1} values");
  Attribute given = n.firstOf({"default_tensor"});
  Expr otherwise =
      n.constant(given ? given
                       : n.attribute(isString(type)     ? "default_string"
                                     : values.isFloat() ? "default_float"
                                                        : "default_int64"));
  if (isString(otherwise.elementType()) != isString(type))
    invalid("its default is not of the type of its values");
  return readTable(n, values, lookUp(n, n[0], keys),
                   otherwise.reshape({}).cast(type));
}

static Results lowerLabelEncoder(Node &n) {
  Attribute classes = n.firstOf({"classes_strings"});
  if (!classes)
    return translate(n,
                     listOf(n, {"keys_strings", "keys_int64s", "keys_floats",
                                "keys_tensor"}),
                     n.constant(listOf(n, {"values_strings", "values_int64s",
                                           "values_floats", "values_tensor"})));
  // The first version goes between strings and their positions.
  Attribute positions = n.b.getDenseI64ArrayAttr(
      axesBetween(0, std::ssize(cast<ArrayAttr>(classes))));
  bool encodes = isString(n[0].elementType());
  return translate(n, encodes ? classes : positions,
                   n.constant(encodes ? positions : classes));
}

static Results lowerCategoryMapper(Node &n) {
  Attribute texts = listOf(n, {"cats_strings"}),
            numbers = listOf(n, {"cats_int64s"});
  bool encodes = isString(n[0].elementType());
  return translate(n, encodes ? texts : numbers,
                   n.constant(encodes ? numbers : texts));
}

static Results lowerOneHotEncoder(Node &n) {
  bool hasText = isString(n[0].elementType());
  Attribute categories = listOf(n, {hasText ? "cats_strings" : "cats_int64s"});
  Expr positions =
      lookUp(n, hasText ? n[0] : n[0].cast(n.b.getI64Type()), categories);
  if (!n.integer("zeros"))
    n.requireAll(positions >= 0, "{0} of its inputs are in no category");
  return asFloats(n, equal(positions.unsqueeze(positions.rank()),
                           n.b.iota(n.constant(categories).dim(0))));
}

//===--- Maps -------------------------------------------------------------===//

static std::pair<Expr, Expr> keysAndValues(Node &n) {
  ContainerType type = n.inputs[0].container;
  Expr keys = unbox(n.b, n[0].take(0, 0), type.getKey());
  return {keys,
          unbox(n.b, n[0].take(0, 1), type.getItem()).reshape(keys.shape())};
}

/// `[1, width]`, with each value in its column unless that is out of range.
static Expr spread(Node &n, Expr values, Expr columns, const Size &width) {
  return n.b.zeros({width, 1}, values.elementType())
      .scatter(columns, values)
      .reshape({1, width});
}

static Results lowerDictVectorizer(Node &n) {
  auto [keys, values] = keysAndValues(n);
  Attribute vocabulary =
      listOf(n, {isString(keys.elementType()) ? "string_vocabulary"
                                              : "int64_vocabulary"});
  return spread(n, values, lookUp(n, keys, vocabulary),
                n.constant(vocabulary).dim(0));
}

static Results lowerCastMap(Node &n) {
  auto [keys, values] = keysAndValues(n);
  StringRef to = n.string("cast_to");
  Type type = to == "TO_FLOAT"   ? n.b.getF32Type()
              : to == "TO_INT64" ? n.b.getI64Type()
                                 : stringType(n.b.getContext());
  values =
      n.as("Cast", values, n.option("to", ElementType::find(type)->code))[0];
  if (n.string("map_form") == "DENSE") {
    Expr order = n.as("TopK", {keys, n.number(n.b.getI64Type(), keys.dim(0))},
                      n.option("largest", 0), 2)[1];
    return n.as("Gather", {values, order})[0].unsqueeze(0);
  }
  Expr y = spread(n, values, keys, n.count("max_map"));
  // A string that is missing is "0", as a number is.
  return isString(type) ? select(spread(n, equal(keys, keys), keys, y.dim(1)),
                                 y, n.constant(n.b.getStringAttr("0")))
                        : y;
}

/// All maps share one tensor of keys.
static Results lowerZipMap(Node &n) {
  Expr scores = asSamples(n[0]), labels = classLabels(n);
  n.b.require(labels.dim(0), Relation::Equal, scores.dim(1),
              "it has {0} labels for {1} scores");
  Expr maps = n.b.call(Purity::Run, "zip", {box(n.b, labels), scores},
                       TensorType::get(scores.dim(0), n.b.getI64Type()))[0];
  auto list = [](Expr x) {
    return RankedTensorType::get(ShapedType::kDynamic, x.elementType());
  };
  return Item(
      maps, ContainerType::get(ContainerKind::Sequence,
                               ContainerType::get(ContainerKind::Map,
                                                  list(scores), list(labels))));
}

static constexpr Rule encoderRules[] = {
    {"ArrayFeatureExtractor", "", lowerArrayFeatureExtractor},
    {"Binarizer", "threshold",
     FORMULA(
         ((x.isFloat() ? x : x.cast(n.b.getF64Type())) > n.real("threshold"))
             .cast(x.elementType()))},
    {"CastMap", "cast_to=TO_STRING|TO_INT64 map_form=SPARSE max_map",
     lowerCastMap},
    {"CategoryMapper", "*", lowerCategoryMapper},
    {"DictVectorizer", "*", lowerDictVectorizer},
    {"FeatureVectorizer", "inputdimensions", lowerFeatureVectorizer},
    {"Imputer", "*", lowerImputer},
    {"LabelEncoder", "*", lowerLabelEncoder},
    {"Normalizer", "norm=L1|L2", lowerNormalizer},
    {"OneHotEncoder", "*", lowerOneHotEncoder},
    {"Scaler", "offset scale", lowerScaler},
    {"ZipMap", "*", lowerZipMap},
};
constexpr Family encoderOps{onnx::mlDomain, Family::Moves, encoderRules};

} // namespace onnxc::lower
