# Programs that were written for ONNX Runtime, for `tools/dev clients`. Optimum needs an older
# transformers than the benchmark's exporters.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch-cpu
  - torchaudio
  - pip
  - pip:
      - magika
      - onnxruntime
      - opencv-python-headless
      - optimum-onnx
      - piper-tts
      - rapidocr
      - silero-vad
