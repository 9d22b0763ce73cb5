"""Errors, external tools, the build cache and atomic writes."""
