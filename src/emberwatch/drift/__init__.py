"""Noticing that a camera has changed, and choosing frames to label."""
