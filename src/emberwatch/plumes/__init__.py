"""Distant smoke: each part of a fixed view is compared with its own past."""
