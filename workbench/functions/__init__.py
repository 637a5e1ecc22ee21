"""``wb.function``: signatures, names, retracing, variables, and export to ONNX."""
