"""Sources of frames, the alarm rule, and the ways in which events reach people."""
