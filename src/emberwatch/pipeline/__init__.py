"""Execution of the DVC stages and Prefect flows."""
