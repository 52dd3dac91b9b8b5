"""Running a site under systemd."""
