"""What hardware and software agree on: builds, jobs, byte layouts and registers."""
