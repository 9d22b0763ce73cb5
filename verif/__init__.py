"""Simulated devices and their benches."""
