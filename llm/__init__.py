"""Everything that needs PyTorch: loading models, the drop-in, evaluation and the tuner."""
