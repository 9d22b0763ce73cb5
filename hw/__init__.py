"""The engine as Amaranth components, and its export to Verilog."""
