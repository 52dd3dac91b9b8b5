"""The train, validation and test split."""
