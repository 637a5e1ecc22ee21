"""Export to ONNX, which is one more kind of trace. Only this folder imports ``onnx``."""
