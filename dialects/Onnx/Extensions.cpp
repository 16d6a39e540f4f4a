// Schemas for the ops of ONNX Runtime that real files have. libonnx lacks them,
// and with them such a node is checked as a standard one is.

#include "dialects/Onnx/Schema.h"
#include "llvm/ADT/StringExtras.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

namespace onnxc::onnx {

using ::onnx::AttributeProto;
using ::onnx::OpSchema;

namespace {
/// A parameter is `name:type`, with `?` after an optional name and `*` after a
/// variadic one. The type's first letter picks a set from `typeSets`, and equal
/// types must be equal in a node. An attribute is `name:kind`, then `!` if it
/// is required or `=default`.
struct Extension {
  StringLiteral op, inputs, outputs, attributes;
};
} // namespace

static constexpr std::pair<char, StringLiteral> typeSets[] = {
    {'T', "float float16 bfloat16 double"},
    {'F', "float"},
    {'I', "int32"},
    {'L', "int64"},
    {'N', "int32 int64"},
    {'B', "bool"},
    {'U', "uint8"},
    {'P', "uint8 int4 uint4"},
    {'Z', "uint8 float float16 bfloat16"},
    {'Q', "int8 uint8"},
    {'A', "int8 uint8 float"},
    {'W', "int8 uint8 int16 uint16 int32 int4 uint4"},
};

#define WINDOWS "auto_pad:s=NOTSET kernel_shape:ints pads:ints strides:ints "
#define QUANTIZED(x, type)                                                     \
  x ":" type " " x "_scale:F " x "_zero_point?:" type " "
#define REQUANTIZED "y_scale:F y_zero_point?:Q"
#define HEADS                                                                  \
  "num_heads:i! unidirectional:i=0 scale:f=0 mask_filter_value:f=-10000 "
#define EXPERTS                                                                \
  "k:i=1 activation_type:s=relu activation_alpha:f=1 activation_beta:f=0 "     \
  "swiglu_fusion:i=0 swiglu_limit:f normalize_routing_weights:i=0 "            \
  "use_sparse_mixer:i=0 "
#define SKIP_OUTPUTS "output:T mean?:F inv_std_var?:F input_skip_bias_sum?:T"

static constexpr Extension extensions[] = {
    {"Attention",
     "input:T weights:T bias?:T mask_index?:I past?:T attention_bias?:T "
     "past_sequence_length?:I",
     "output:T present?:T",
     HEADS "qkv_hidden_sizes:ints do_rotary:i=0 rotary_embedding_dim:i=0 "
           "past_present_share_buffer:i=0"},
    {"BiasAdd", "X:T bias:T skip:T", "Y:T", ""},
    {"BiasGelu", "A:T B:T", "C:T", ""},
    {"BiasSplitGelu", "X:T bias:T", "Y:T", ""},
    {"DequantizeLinear", "x:W x_scale:T x_zero_point?:W", "y:T", "axis:i=1"},
    {"DynamicQuantizeLSTM",
     "X:F W:Q R:Q B?:F sequence_lens?:I initial_h?:F initial_c?:F P?:F "
     "W_scale:F W_zero_point:Q R_scale:F R_zero_point:Q",
     "Y?:F Y_h?:F Y_c?:F",
     "activation_alpha:floats activation_beta:floats activations:strings "
     "clip:f "
     "direction:s=forward hidden_size:i input_forget:i=0"},
    {"DynamicQuantizeMatMul", "A:F " QUANTIZED("B", "Q") "bias?:F", "Y:F", ""},
    {"EmbedLayerNormalization",
     "input_ids:I segment_ids?:I word_embedding:T position_embedding:T "
     "segment_embedding?:T gamma:T beta:T mask?:I position_ids?:I",
     "output:T mask_index?:I embedding_sum?:T",
     "epsilon:f=1e-12 mask_index_type:i"},
    {"FastGelu", "X:T bias?:T", "Y:T", ""},
    {"FusedConv", "X:T W:T B?:T Z?:T", "Y:T",
     WINDOWS "dilations:ints group:i=1 activation:s activation_params:floats"},
    {"FusedGemm", "A:T B:T C?:T", "Y:T",
     "alpha:f=1 beta:f=1 transA:i=0 transB:i=0 activation:s activation_alpha:f "
     "activation_beta:f activation_gamma:f"},
    {"FusedMatMul", "A:T B:T", "Y:T",
     "alpha:f=1 transA:i=0 transB:i=0 transBatchA:i=0 transBatchB:i=0"},
    {"GatherBlockQuantized", "data:P indices:N scales:T zero_points?:P",
     "output:T", "bits:i=4 block_size:i=128 gather_axis:i=0 quantize_axis:i=1"},
    {"Gelu", "X:T", "Y:T", ""},
    {"GroupQueryAttention",
     "query:T key?:T value?:T past_key?:T past_value?:T seqlens_k:I "
     "total_sequence_length:I cos_cache?:T sin_cache?:T position_ids?:L "
     "attention_bias?:T head_sink?:T k_scale?:F v_scale?:F",
     "output:T present_key?:T present_value?:T output_qk?:T",
     "num_heads:i! kv_num_heads:i! scale:f=0 softcap:f=0 "
     "local_window_size:i=-1 do_rotary:i=0 rotary_interleaved:i=0 "
     "smooth_softmax:i=-1 qk_output:i=0 k_quant_type:s=NONE "
     "v_quant_type:s=NONE kv_cache_bit_width:i=0"},
    {"MatMulIntegerToFloat",
     "A:Q1 B:Q2 a_scale:T b_scale:T a_zero_point?:Q1 b_zero_point?:Q2 bias?:T",
     "Y:T", ""},
    {"MatMulNBits", "A:T B:U scales:T zero_points?:Z g_idx?:I bias?:T", "Y:T",
     "K:i! N:i! bits:i=4 block_size:i! accuracy_level:i=0"},
    {"MoE",
     "input:T router_probs:T fc1_experts_weights:T fc1_experts_bias?:T "
     "fc2_experts_weights:T fc2_experts_bias?:T fc3_experts_weights?:T "
     "fc3_experts_bias?:T",
     "output:T", EXPERTS},
    {"MultiHeadAttention",
     "query:T key?:T value?:T bias?:T key_padding_mask?:I attention_bias?:T "
     "past_key?:T past_value?:T past_sequence_length?:I cache_indirection?:I",
     "output:T present_key?:T present_value?:T qk?:T", HEADS},
    {"NhwcMaxPool", "x:Q", "y:Q", WINDOWS "dilations:ints ceil_mode:i=0"},
    {"PackedMultiHeadAttention",
     "query:T key?:T value?:T bias?:T token_offset:I "
     "cumulative_sequence_length:I attention_bias?:T",
     "output:T", "num_heads:i! scale:f=0 mask_filter_value:f=-10000"},
    {"QAttention",
     "input:Q1 weight:Q2 bias:T input_scale:T weight_scale:T mask_index?:I "
     "input_zero_point?:Q1 weight_zero_point?:Q2 past?:T",
     "output:T present?:T",
     HEADS "do_rotary:i=0 past_present_share_buffer:i=0"},
    {"QEmbedLayerNormalization",
     "input_ids:I segment_ids?:I word_embedding:Q position_embedding:Q "
     "segment_embedding?:Q gamma:Q beta:Q mask?:I word_scale:F "
     "position_scale:F "
     "segment_scale?:F gamma_scale:F beta_scale:F word_zero_point:Q "
     "position_zero_point:Q segment_zero_point?:Q gamma_zero_point:Q "
     "beta_zero_point:Q",
     "output:F mask_index?:I", "epsilon:f=1e-12 mask_index_type:i"},
    {"QGemm",
     QUANTIZED("A", "Q1")
         QUANTIZED("B", "Q2") "C?:I y_scale?:F y_zero_point?:Q",
     "Y:A", "alpha:f=1 transA:i=0 transB:i=0"},
    {"QLinearAdd", QUANTIZED("A", "Q") QUANTIZED("B", "Q") REQUANTIZED, "C:Q",
     ""},
    {"QLinearAveragePool", QUANTIZED("X", "Q") REQUANTIZED, "Y:Q",
     WINDOWS "ceil_mode:i=0 channels_last:i=0 count_include_pad:i=0"},
    {"QLinearConcat", "y_scale:F y_zero_point:Q inputs*:A", "Y:Q", "axis:i!"},
    {"QLinearConv",
     QUANTIZED("x", "Q1") QUANTIZED("w", "Q2") "y_scale:F y_zero_point:Q B?:I",
     "y:Q", WINDOWS "dilations:ints group:i=1 channels_last:i=0"},
    {"QLinearGlobalAveragePool", QUANTIZED("X", "Q") REQUANTIZED, "Y:Q",
     "channels_last:i=0"},
    {"QLinearLeakyRelu", QUANTIZED("X", "Q") REQUANTIZED, "Y:Q",
     "alpha:f=0.01"},
    {"QLinearMul", QUANTIZED("A", "Q") QUANTIZED("B", "Q") REQUANTIZED, "C:Q",
     ""},
    {"QLinearReduceMean", QUANTIZED("data", "Q") REQUANTIZED, "reduced:Q",
     "axes:ints! keepdims:i!"},
    {"QLinearSigmoid", QUANTIZED("X", "Q") REQUANTIZED, "Y:Q", ""},
    {"QLinearSoftmax", QUANTIZED("X", "Q") REQUANTIZED, "Y:Q",
     "axis:i=-1 opset:i!"},
    {"QLinearWhere",
     "condition:B " QUANTIZED("X", "Q") QUANTIZED("Y", "Q") REQUANTIZED, "Z:Q",
     ""},
    {"QMoE",
     "input:T router_probs:T fc1_experts_weights:U fc1_scales:T2 "
     "fc1_experts_bias?:T fc2_experts_weights:U fc2_scales:T2 "
     "fc2_experts_bias?:T fc3_experts_weights?:U fc3_scales?:T2 "
     "fc3_experts_bias?:T fc1_zero_points?:U fc2_zero_points?:U "
     "fc3_zero_points?:U router_weights?:T",
     "output:T", EXPERTS "expert_weight_bits:i=4 block_size:i=0"},
    {"QuantizeLinear", "x:T y_scale:T y_zero_point?:W", "y:W", "axis:i=1"},
    {"QuickGelu", "X:T", "Y:T", "alpha:f=1.702"},
    {"RemovePadding", "input:T sequence_token_count:I",
     "output:T token_offset:I cumulated_seq_len:I max_seq_len:I", ""},
    {"RestorePadding", "input:T token_offset:I", "output:T", ""},
    {"RotaryEmbedding", "input:T position_ids:L cos_cache:T sin_cache:T",
     "output:T",
     "interleaved:i=0 num_heads:i=0 rotary_embedding_dim:i=0 scale:f=1 "
     "is_packed_batching:i=0"},
    {"SkipLayerNormalization", "input:T skip:T gamma:T beta?:T bias?:T",
     SKIP_OUTPUTS, "epsilon:f=1e-12"},
    {"SkipSimplifiedLayerNormalization", "input:T skip:T gamma:T bias?:T",
     SKIP_OUTPUTS, "epsilon:f=1e-12"},
};

/// ONNX Runtime puts this one in the default domain.
static constexpr Extension simplifiedNormalization{
    "SimplifiedLayerNormalization", "X:T1 scale:T2", "Y:T2 inv_std_var?:F",
    "axis:i=-1 epsilon:f=1e-5 stash_type:i=1"};

#undef WINDOWS
#undef QUANTIZED
#undef REQUANTIZED
#undef HEADS
#undef EXPERTS
#undef SKIP_OUTPUTS

static SmallVector<StringRef> wordsOf(StringRef text) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  return words;
}

static void addAttribute(OpSchema &schema, StringRef text) {
  static constexpr std::pair<StringLiteral, AttributeProto::AttributeType>
      kinds[] = {{"i", AttributeProto::INT},
                 {"f", AttributeProto::FLOAT},
                 {"s", AttributeProto::STRING},
                 {"ints", AttributeProto::INTS},
                 {"floats", AttributeProto::FLOATS},
                 {"strings", AttributeProto::STRINGS}};
  bool isRequired = text.consume_back("!");
  auto [head, value] = text.split('=');
  std::string name = head.split(':').first.str();
  auto kind = std::ranges::find(kinds, head.split(':').second, [](auto entry) {
                return StringRef(entry.first);
              })->second;
  double number = 0;
  if (value.empty()) {
    schema.Attr({name, "", kind, isRequired});
    return;
  }
  using ::onnx::MakeAttribute;
  schema.Attr({name, "",
               value.getAsDouble(number) ? MakeAttribute(name, value.str())
               : kind == AttributeProto::INT
                   ? MakeAttribute(name, static_cast<int64_t>(number))
                   : MakeAttribute(name, static_cast<float>(number))});
}

static OpSchema buildSchema(StringRef domain, const Extension &extension) {
  OpSchema schema;
  schema.SetName(extension.op.str()).SetDomain(domain.str()).SinceVersion(1);
  std::set<std::string> types;
  for (bool isInput : {true, false})
    for (auto [position, text] : llvm::enumerate(
             wordsOf(isInput ? extension.inputs : extension.outputs))) {
      auto [name, type] = text.split(':');
      auto option = name.consume_back("?")   ? OpSchema::Optional
                    : name.consume_back("*") ? OpSchema::Variadic
                                             : OpSchema::Single;
      OpSchema::FormalParameter parameter(name.str(), "", type.str(), option,
                                          /*is_homogeneous=*/option !=
                                              OpSchema::Variadic);
      auto index = static_cast<int>(position);
      isInput ? schema.Input(index, parameter)
              : schema.Output(index, parameter);
      types.insert(type.str());
    }
  for (const std::string &type : types) {
    std::vector<std::string> allowed;
    for (auto [letter, set] : typeSets)
      for (StringRef element : wordsOf(letter == type[0] ? StringRef(set) : ""))
        allowed.push_back(formatv("tensor({0})", element));
    schema.TypeConstraint(type, allowed, "");
  }
  for (StringRef attribute : wordsOf(extension.attributes))
    addAttribute(schema, attribute);
  schema.Finalize();
  return schema;
}

const std::vector<OpSchema> &extensionSchemas() {
  static const std::vector<OpSchema> schemas = [] {
    std::vector<OpSchema> all{buildSchema("", simplifiedNormalization)};
    for (const Extension &extension : extensions)
      all.push_back(buildSchema(microsoftDomain, extension));
    return all;
  }();
  return schemas;
}

} // namespace onnxc::onnx
