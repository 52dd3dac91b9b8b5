"""Utilities with no product logic."""
