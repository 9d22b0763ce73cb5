"""The bit-exact numpy model of the engine and of its storage formats."""
