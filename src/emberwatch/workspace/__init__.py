"""The files of a workspace on disk."""
