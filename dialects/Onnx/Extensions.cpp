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
    {'H', "float float16 bfloat16"},
    {'F', "float"},
    {'D', "float float16 int32"},
    {'K', "int16"},
    {'I', "int32"},
    {'L', "int64"},
    {'N', "int32 int64"},
    {'B', "bool"},
    {'U', "uint8"},
    {'S', "string"},
    {'P', "uint8 int4 uint4 float8e4m3fn float8e4m3fnuz float8e5m2 "
          "float8e5m2fnuz float4e2m1"},
    {'C', "float float16 bfloat16 double int8 uint8"},
    {'R', "float double int16 int32 int64"},
    {'M', "float double int32 int64 uint32 uint64 string"},
    {'E', "float float16 bfloat16 double bool string int8 int16 int32 int64 "
          "uint8 uint16 uint32 uint64"},
    {'Z', "uint8 float float16 bfloat16"},
    {'Q', "int8 uint8"},
    {'A', "int8 uint8 float"},
    {'W', "int8 uint8 int16 uint16 int32 int4 uint4"},
    {'X', "float float16 bfloat16 double bool string int8 int16 int32 int64 "
          "uint8 uint16 uint32 uint64"},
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
  "use_sparse_mixer:i=0 swiglu_limit_after_activation:i=0 "
#define GROUPS                                                                 \
  "num_heads:i! kv_num_heads:i! scale:f=0 do_rotary:i=0 "                      \
  "rotary_interleaved:i=0 "
#define ROTARY_INPUTS "input:T position_ids:L cos_cache:T sin_cache:T"
#define ROTARY                                                                 \
  "interleaved:i=0 num_heads:i=0 rotary_embedding_dim:i=0 scale:f=1 "          \
  "is_packed_batching:i=0 "
#define CAUSAL_CONV "activation:s=none dilation:i=1 state_update_capacity:i=0 "
#define SEARCH                                                                 \
  "decoder:g! init_decoder:g encoder:g eos_token_id:i! pad_token_id:i! "       \
  "decoder_start_token_id:i=-1 no_repeat_ngram_size:i=0 vocab_size:i=-1 "
#define BEAM_INPUTS                                                            \
  "input_ids:D max_length:I min_length?:I num_beams:I "                        \
  "num_return_sequences:I length_penalty?:H repetition_penalty?:H "            \
  "vocab_mask?:I prefix_vocab_mask?:I attention_mask?:I decoder_input_ids?:I " \
  "logits_processor?:I "
#define BEAM_OUTPUTS "sequences:I sequences_scores?:H scores?:H "
#define SKIP_OUTPUTS "output:T mean?:F inv_std_var?:F input_skip_bias_sum?:T"

static constexpr Extension extensions[] = {
    {"Attention",
     "input:T weights:T bias?:T mask_index?:I past?:T attention_bias?:T "
     "past_sequence_length?:I",
     "output:T present?:T",
     HEADS "qkv_hidden_sizes:ints do_rotary:i=0 rotary_embedding_dim:i=0 "
           "past_present_share_buffer:i=0"},
    {"BeamSearch", BEAM_INPUTS, BEAM_OUTPUTS,
     SEARCH "model_type:i=0 early_stopping:i=0"},
    {"BiasAdd", "X:T bias:T skip:T", "Y:T", ""},
    {"BiasGelu", "A:T B:T", "C:T", ""},
    {"BiasSplitGelu", "X:T bias:T", "Y:T", ""},
    {"BranchwiseRMSNorm", "X:H scale?:H2", "Y:H",
     "num_branches:i=0 epsilon:f=1e-5"},
    {"CDist", "A:T B:T", "C:T", "metric:s=sqeuclidean"},
    {"CausalConvWithState", "input:T weight:T bias?:T past_state?:T",
     "output:T present_state?:T state_update?:T",
     CAUSAL_CONV
     "ndim:i=1 channels_last:i=0 state_channels_last:i=-1 state_window:i=0 "
     "state_length:i=0 input_channel_offset:i=0 input_channels:i=0"},
    {"ConvTransposeWithDynamicPads", "X:T W:T Pads?:L B?:T", "Y:T",
     "auto_pad:s=NOTSET kernel_shape:ints strides:ints dilations:ints "
     "output_padding:ints group:i=1"},
    {"CropAndResize", "X:T rois:T batch_indices:I crop_size:I", "Y:T",
     "mode:s=bilinear extrapolation_value:f=0"},
    {"DecoderMaskedMultiHeadAttention",
     "query:T key?:T value?:T mask_index?:I attention_bias?:T past_key?:T "
     "past_value?:T past_sequence_length?:I beam_width?:I cache_indirection?:I "
     "bias?:T",
     "output:T present_key?:T present_value?:T qk?:T",
     "num_heads:i! scale:f=0 mask_filter_value:f=-10000 "
     "past_present_share_buffer:i=0 output_qk:i=0"},
    {"DequantizeLinear", "x:W x_scale:T x_zero_point?:W", "y:T", "axis:i=1"},
    {"DynamicQuantizeLSTM",
     "X:F W:Q R:Q B?:F sequence_lens?:I initial_h?:F initial_c?:F P?:F "
     "W_scale:F W_zero_point:Q R_scale:F R_zero_point:Q",
     "Y?:F Y_h?:F Y_c?:F",
     "activation_alpha:floats activation_beta:floats activations:strings "
     "clip:f "
     "direction:s=forward hidden_size:i input_forget:i=0"},
    {"DynamicQuantizeMatMul", "A:F " QUANTIZED("B", "Q") "bias?:F", "Y:F", ""},
    {"DynamicTimeWarping", "input:F", "output:I", ""},
    {"EmbedLayerNormalization",
     "input_ids:I segment_ids?:I word_embedding:T position_embedding:T "
     "segment_embedding?:T gamma:T beta:T mask?:I position_ids?:I",
     "output:T mask_index?:I embedding_sum?:T",
     "epsilon:f=1e-12 mask_index_type:i"},
    {"EngramGate",
     "key:T query:T value:T key_norm_scale:T query_norm_scale:T "
     "conv_norm_scale?:T",
     "output:T gated_value_normed?:T", "epsilon:f=1e-5"},
    {"ExpandDims", "X:E axis:I", "Y:E", ""},
    {"FastGelu", "X:T bias?:T", "Y:T", ""},
    {"FusedConv", "X:T W:T B?:T Z?:T", "Y:T",
     WINDOWS "dilations:ints group:i=1 activation:s activation_params:floats"},
    {"FusedGemm", "A:T B:T C?:T", "Y:T",
     "alpha:f=1 beta:f=1 transA:i=0 transB:i=0 activation:s activation_alpha:f "
     "activation_beta:f activation_gamma:f"},
    {"FusedMatMul", "A:T B:T", "Y:T",
     "alpha:f=1 transA:i=0 transB:i=0 transBatchA:i=0 transBatchB:i=0"},
    {"GatedAdd", "X:T Y:T gate:T gate_weight?:T", "output:T", ""},
    {"GatedDeltaNet",
     "query:H key?:H value?:H cu_seqlens?:I decay?:H2 beta?:H2 "
     "initial_state?:F a_log?:F dt_bias?:F capture_count?:I "
     "state_update_active?:I",
     "output:H final_state?:F state_update?:F",
     "update_rule:s=gated_delta scale:f=0 qk_l2_norm:i=0 "
     "gate_activation:s=none gate_lower_bound:f=-5 beta_activation:s=none "
     "chunk_size:i=64 state_update_capacity:i=0"},
    {"GatedRMSNorm", "X:T scale:T gate:T", "Y:T",
     "activation:s=silu epsilon:f=1e-5"},
    {"GatherBlockQuantized", "data:P indices:N scales:T zero_points?:P",
     "output:T", "bits:i=4 block_size:i=128 gather_axis:i=0 quantize_axis:i=1"},
    {"GatherND", "data:E indices:N", "output:E", ""},
    {"Gelu", "X:T", "Y:T", ""},
    {"GreedySearch",
     "input_ids:I max_length:I min_length?:I repetition_penalty?:F "
     "vocab_mask?:I prefix_vocab_mask?:I attention_mask?:I",
     "sequences:I", SEARCH "model_type:i=0"},
    {"GridSample", "X:T Grid:T", "Y:T",
     "mode:s=bilinear padding_mode:s=zeros align_corners:i=0"},
    {"GroupQueryAttention",
     "query:T key?:T value?:T past_key?:C past_value?:C seqlens_k:I "
     "total_sequence_length:I cos_cache?:T sin_cache?:T position_ids?:L "
     "attention_bias?:T head_sink?:T k_scale?:F v_scale?:F q_norm_weight?:T "
     "k_norm_weight?:T query_seqlens?:I",
     "output:T present_key?:T present_value?:T output_qk?:T",
     GROUPS "causal:i=1 softcap:f=0 local_window_size:i=-1 "
            "sliding_window_cache:i=0 smooth_softmax:i=-1 qk_output:i=0 "
            "k_quant_type:s=NONE v_quant_type:s=NONE kv_cache_bit_width:i=0 "
            "qk_norm_epsilon:f=1e-6 q_norm_epsilon:f k_norm_epsilon:f"},
    {"HyperConnectionPostMix",
     "streams:H block_output:H post_mix:H2 stream_mix?:H2", "output:H",
     "num_branches:i=0"},
    {"HyperConnectionPreMix", "streams:H pre_mix:H2", "output:H",
     "num_branches:i=0 reduction_scale:f=1"},
    {"Inverse", "X:T", "Y:T", ""},
    {"LinearAttention", "query:H key:H value:H past_state?:H2 decay?:H beta?:H",
     "output:H present_state?:H2",
     "q_num_heads:i! kv_num_heads:i! update_rule:s=gated_delta scale:f=0 "
     "chunk_size:i=64 state_window:i=0"},
    {"LinearAttentionGate", "a:H dt_bias:F decay_scale:F b?:H",
     "decay:H beta?:H", ""},
    {"MRotaryEmbedding", ROTARY_INPUTS, "output:T",
     ROTARY "mrope_section:ints! mrope_layout:i=0"},
    {"MatMulBnb4", "A:T B:U absmax:T", "Y:T",
     "K:i! N:i! block_size:i! quant_type:i! transB:i=1 training_mode:i=0"},
    {"MatMulInteger16", "A:K B:K", "Y:I", ""},
    {"MatMulIntegerToFloat",
     "A:Q1 B:Q2 a_scale:T b_scale:T a_zero_point?:Q1 b_zero_point?:Q2 bias?:T",
     "Y:T", ""},
    {"MatMulNBits", "A:T B:U scales:T zero_points?:Z g_idx?:I bias?:T", "Y:T",
     "K:i! N:i! bits:i=4 block_size:i! accuracy_level:i=0 "
     "weight_prepacked:i=0"},
    {"MoE",
     "input:T router_probs:T fc1_experts_weights:T fc1_experts_bias?:T "
     "fc2_experts_weights:T fc2_experts_bias?:T fc3_experts_weights?:T "
     "fc3_experts_bias?:T",
     "output:T", EXPERTS},
    {"MoEGroupRouter", "logits:H expert_bias:F projection_weight?:H",
     "router_probs?:H selection_scores?:F router_weights?:F",
     "top_k:i! n_group:i=1 topk_group:i=1 group_topk:i=2 "
     "router_sentinel:f=-10000"},
    {"MultiHeadAttention",
     "query:T key?:T value?:T bias?:T key_padding_mask?:I attention_bias?:T "
     "past_key?:T past_value?:T past_sequence_length?:I cache_indirection?:I",
     "output:T present_key?:T present_value?:T qk?:T", HEADS},
    {"MurmurHash3", "X:M", "Y:M2", "seed:i=0 positive:i=1"},
    {"NGramHashMapping",
     "input_ids:N multipliers:N vocab_sizes:N past_ids?:N head_offsets?:N "
     "eos_token_id?:N segment_ids?:I",
     "hash_ids:N present_ids?:N",
     "max_ngram_size:i! n_head_per_ngram:i! pad_id:i! reset_on_eos:i=0"},
    {"NGramRepeatBlock", "input_ids:L scores:T", "scores_out:T",
     "ngram_size:i!"},
    {"NhwcMaxPool", "x:Q", "y:Q", WINDOWS "dilations:ints ceil_mode:i=0"},
    {"PackedMultiHeadAttention",
     "query:T key?:T value?:T bias?:T token_offset:I "
     "cumulative_sequence_length:I attention_bias?:T",
     "output:T", "num_heads:i! scale:f=0 mask_filter_value:f=-10000"},
    {"Pad", "data:T pads:L value?:T", "output:T", "mode:s=constant"},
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
     "input:T router_probs:T fc1_experts_weights:U fc1_scales?:T2 "
     "fc1_experts_bias?:T fc2_experts_weights:U fc2_scales?:T2 "
     "fc2_experts_bias?:T fc3_experts_weights?:U fc3_scales?:T2 "
     "fc3_experts_bias?:T fc1_zero_points?:U fc2_zero_points?:U "
     "fc3_zero_points?:U router_weights?:T fc1_global_scale?:F "
     "fc2_global_scale?:F fc1_act_scale?:F fc2_act_scale?:F "
     "fc1_act_block_scale?:T2 fc2_act_block_scale?:T2",
     "output:T",
     EXPERTS "expert_weight_bits:i=4 fc1_expert_weight_bits:i "
             "fc2_expert_weight_bits:i fc3_expert_weight_bits:i block_size:i=0 "
             "quant_type:s=int weights_prepacked:i=-1 accuracy_level:i=0"},
    {"QuantizeLinear", "x:T y_scale:T y_zero_point?:W", "y:W", "axis:i=1"},
    {"QuickGelu", "X:T", "Y:T", "alpha:f=1.702"},
    {"Range", "start:R limit:R delta?:R", "Y:R", ""},
    {"RemovePadding", "input:T sequence_token_count:I",
     "output:T token_offset:I cumulated_seq_len:I max_seq_len:I", ""},
    {"RestorePadding", "input:T token_offset:I", "output:T", ""},
    {"RotaryEmbedding", ROTARY_INPUTS, "output:T", ROTARY},
    {"ScaledSiLU", "X:H scale?:H2", "Y:H", "alpha:f=1"},
    {"SkipLayerNormalization", "input:T skip:T gamma:T beta?:T bias?:T",
     SKIP_OUTPUTS, "epsilon:f=1e-12"},
    {"SkipSimplifiedLayerNormalization", "input:T skip:T gamma:T bias?:T",
     SKIP_OUTPUTS, "epsilon:f=1e-12"},
    {"SparseAttention",
     "query:T key?:T value?:T past_key:T past_value:T block_row_indices:I "
     "block_col_indices:I total_sequence_length:I key_total_sequence_lengths:I "
     "cos_cache?:T sin_cache?:T",
     "output:T present_key?:T present_value?:T", GROUPS "sparse_block_size:i!"},
    {"Tokenizer", "X:S", "Y:S",
     "mark:i! mincharnum:i! pad_value:s! separators:strings tokenexp:s"},
    {"TransposeMatMul", "A:T B:T", "Y:T", "alpha:f=1 transA:i=0 transB:i=0"},
    {"Trilu", "X:E k?:L", "Y:E", "upper:i=1"},
    {"UnfoldTensor", "input:E", "output:E", "size:i! dim:i=-1 step:i=1"},
    {"Unique", "x:E", "y:E idx?:L counts?:L", ""},
    {"VarlenCausalConvWithState",
     "input:T weight:T cumulative_sequence_length:I bias?:T initial_state:T "
     "capture_count?:I kernel_delta?:T previous_mask?:T",
     "output:T final_state?:T state_update?:T",
     CAUSAL_CONV "delta_offset:i=0 group_size:i=1"},
    {"WhisperBeamSearch",
     BEAM_INPUTS "cross_qk_layer_head?:I extra_decoding_ids?:I temperature?:H",
     BEAM_OUTPUTS "cross_qk?:F non_speech_probs?:H",
     SEARCH "model_type:i=2 early_stopping:i=0 decoder_output_cross_qk:i "
            "translate_token_id:i transcribe_token_id:i start_of_lm_token_id:i "
            "no_speech_token_id:i no_timestamps_token_id:i "
            "beginning_timestamp_token_id:i"},
};

/// ONNX Runtime puts this one in the default domain.
static constexpr Extension simplifiedNormalization{
    "SimplifiedLayerNormalization", "X:T1 scale:T2", "Y:T2 inv_std_var?:F",
    "axis:i=-1 epsilon:f=1e-5 stash_type:i=1"};

/// ONNX Runtime keeps these in the default domain too: the experimental ops
/// that the standard removed, its own forerunners of later ones, and its
/// transfers.
static constexpr Extension retiredOps[] = {
    {"Affine", "X:T", "Y:T", "alpha:f=1 beta:f=0"},
    {"Crop", "input:T", "output:T", "border:ints! scale:ints"},
    {"DynamicSlice", "data:X starts:N ends:N axes?:N", "output:X", ""},
    {"ImageScaler", "input:T", "output:T", "scale:f=1 bias:floats"},
    {"LayerNormalization", "X:T1 Scale:T2 B?:T2", "Y:T2 Mean?:T InvStdDev?:T",
     "axis:i=-1 epsilon:f=1e-5 stash_type:i=1"},
    {"MeanVarianceNormalization", "input:T", "output:T",
     "across_channels:i=0 normalize_variance:i=1"},
    {"MemcpyFromHost", "X:X", "Y:X", ""},
    {"MemcpyToHost", "X:X", "Y:X", ""},
    {"ParametricSoftplus", "X:T", "Y:T", "alpha:f! beta:f!"},
    {"Scale", "input:T", "output:T", "scale:f=1"},
    {"ScaledTanh", "input:T", "output:T", "alpha:f=1 beta:f=1"},
    {"ThresholdedRelu", "X:T", "Y:T", "alpha:f=1"},
};

#undef WINDOWS
#undef QUANTIZED
#undef REQUANTIZED
#undef HEADS
#undef EXPERTS
#undef GROUPS
#undef ROTARY_INPUTS
#undef ROTARY
#undef CAUSAL_CONV
#undef SEARCH
#undef BEAM_INPUTS
#undef BEAM_OUTPUTS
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
                 {"g", AttributeProto::GRAPH},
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
    for (const Extension &retired : retiredOps)
      all.push_back(buildSchema("", retired).Deprecate());
    for (const Extension &extension : extensions)
      all.push_back(buildSchema(microsoftDomain, extension));
    return all;
  }();
  return schemas;
}

} // namespace onnxc::onnx
