"""What the transformer unit adds to the shell: the scratchpad, and descriptors read ahead."""
