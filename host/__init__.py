"""Tensor files, the job compiler and the driver."""
