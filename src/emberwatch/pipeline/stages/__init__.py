"""The work of each script in a workspace's `stages/`. Paths are relative to the workspace."""
