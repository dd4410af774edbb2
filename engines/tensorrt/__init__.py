"""The GPU engine, for TensorRT 10.3 to 11 and for TensorRT-RTX, through pycuda."""
