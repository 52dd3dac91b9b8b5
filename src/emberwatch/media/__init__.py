"""Decoding of files and streams into frames."""
