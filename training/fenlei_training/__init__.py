"""Trains fenlei models and exports them to ONNX."""
