"""The compiler from a sparse tensor expression to chains of algebra jobs."""
