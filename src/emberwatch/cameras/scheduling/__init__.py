"""Share the CPU among live cameras according to their need."""
