"""The optional ``algebra`` unit. ``spec.algebra`` defines its job."""
