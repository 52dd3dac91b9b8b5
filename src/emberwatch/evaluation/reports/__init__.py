"""Plots and report files."""
