"""Storage and delivery of events."""
