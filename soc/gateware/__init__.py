"""The SoC in Migen. Every module here imports LiteX, which is an optional extra."""
