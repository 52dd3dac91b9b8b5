"""Box, image and alarm metrics, and their reports."""
