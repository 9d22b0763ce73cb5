"""Compiles a model of the Llama family into chains that run a whole token on the engine."""
