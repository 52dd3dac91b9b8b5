"""Errors that a user can correct."""


class EmberwatchError(Exception):
    """The message names the input, the reason and the fix. The command line shows it without a traceback."""


class ImageError(EmberwatchError):
    """The input cannot be decoded as an image."""


class ImageTooLargeError(ImageError):
    """The image has more pixels than the stated limit."""
