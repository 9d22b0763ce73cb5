"""A LiteX SoC around the engine, its software, its simulation and its bitstream."""
