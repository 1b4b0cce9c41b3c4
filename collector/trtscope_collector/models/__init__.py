"""Opening an ONNX model, binding its shapes, feeding it data, and computing its reference outputs."""

BUILTIN_NAMES = ("tiny", "resnet18", "resnet50", "encoder", "decoder")
