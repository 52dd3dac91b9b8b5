"""Adaptation of a model to a site: the refit of the verifier head, and the replay of reviewed alarms."""
