"""The networks, built from variants."""
