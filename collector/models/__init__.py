"""ONNX in, ONNX out: shapes, inputs, precisions, references and the built-in models."""
