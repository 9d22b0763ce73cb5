"""The host's side of the chat firmware: the tables that it reads, and its serial protocol."""
