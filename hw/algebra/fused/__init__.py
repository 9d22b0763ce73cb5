"""The blocks that only a fused job needs."""
