"""The public Python surface: one function a command."""
