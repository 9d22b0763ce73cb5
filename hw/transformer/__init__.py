"""The transformer unit."""
