"""Labelled images: reading, checking, splitting and anchors."""
