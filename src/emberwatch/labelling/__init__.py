"""Frames to Label Studio, and finished labels back."""
