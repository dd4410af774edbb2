"""The model file and the engines that run it."""

ENGINES = ("auto", "onnxruntime", "tensorrt", "tensorrt-fp16")
