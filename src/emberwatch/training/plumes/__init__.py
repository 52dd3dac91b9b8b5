"""Training the plume network on smoke-free sequences with composited plumes."""
