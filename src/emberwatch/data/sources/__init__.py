"""Reading of one source: its files, its labels, and the images that they belong to."""
