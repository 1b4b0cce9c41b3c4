"""TensorRT 10 and 11, and TensorRT-RTX. What differs between them is in library.py."""
