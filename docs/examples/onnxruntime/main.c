/* A program for ONNX Runtime that has a custom op, and gives the rest of its
 * model to onnxc. Only add_onnxc knows of that.
 *
 *   main libonnxc_provider.so model.onnx */

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 4 };
static const int64_t shape[] = {LENGTH};
static const OrtApi *ort;

static void check(OrtStatus *status) {
  if (status) {
    fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
  }
}

static void add_onnxc(OrtEnv *env, OrtSessionOptions *options,
                      const char *library) {
  check(ort->RegisterExecutionProviderLibrary(env, "onnxc", library));
  const OrtEpDevice *const *devices;
  size_t count;
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i)
    if (!strcmp(ort->EpDevice_EpName(devices[i]), "OnnxcExecutionProvider"))
      check(ort->SessionOptionsAppendExecutionProvider_V2(
          options, env, &devices[i], 1, NULL, NULL, 0));
}

/* acme.Reverse, which takes and gives one tensor of floats. */

static const char *op_name(const OrtCustomOp *op) {
  (void)op;
  return "Reverse";
}

static const char *op_provider(const OrtCustomOp *op) {
  (void)op;
  return NULL;
}

static size_t op_count(const OrtCustomOp *op) {
  (void)op;
  return 1;
}

static ONNXTensorElementDataType op_type(const OrtCustomOp *op, size_t index) {
  (void)op, (void)index;
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic op_need(const OrtCustomOp *op,
                                                    size_t index) {
  (void)op, (void)index;
  return INPUT_OUTPUT_REQUIRED;
}

static void *op_create(const OrtCustomOp *op, const OrtApi *api,
                       const OrtKernelInfo *info) {
  (void)op, (void)api, (void)info;
  return NULL;
}

static void op_compute(void *kernel, OrtKernelContext *context) {
  (void)kernel;
  const OrtValue *input;
  OrtValue *output;
  const float *from;
  float *to;
  check(ort->KernelContext_GetInput(context, 0, &input));
  check(ort->KernelContext_GetOutput(context, 0, shape, 1, &output));
  check(ort->GetTensorData(input, (const void **)&from));
  check(ort->GetTensorMutableData(output, (void **)&to));
  for (int i = 0; i < LENGTH; ++i)
    to[i] = from[LENGTH - 1 - i];
}

static const OrtCustomOp reverse = {.version = 8,
                                    .CreateKernel = op_create,
                                    .GetName = op_name,
                                    .GetExecutionProviderType = op_provider,
                                    .GetInputType = op_type,
                                    .GetInputTypeCount = op_count,
                                    .GetOutputType = op_type,
                                    .GetOutputTypeCount = op_count,
                                    .KernelCompute = op_compute,
                                    .KernelDestroy = free,
                                    .GetInputCharacteristic = op_need,
                                    .GetOutputCharacteristic = op_need};

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: main libonnxc_provider.so model.onnx\n", stderr);
    return 2;
  }
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtCustomOpDomain *domain;
  OrtSession *session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "example", &env));
  check(ort->CreateSessionOptions(&options));
  check(ort->CreateCustomOpDomain("acme", &domain));
  check(ort->CustomOpDomain_Add(domain, &reverse));
  check(ort->AddCustomOpDomain(options, domain));
  add_onnxc(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  float x[LENGTH] = {1, 2, 3, 4}, *y;
  const char *input_name = "x", *output_name = "y";
  OrtMemoryInfo *memory;
  OrtValue *input, *output = NULL;
  check(
      ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, shape, 1,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                            &input));
  check(ort->Run(session, NULL, &input_name, (const OrtValue *const *)&input, 1,
                 &output_name, 1, &output));
  check(ort->GetTensorMutableData(output, (void **)&y));
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(memory);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseCustomOpDomain(domain);
  ort->ReleaseEnv(env);
  return 0;
}
