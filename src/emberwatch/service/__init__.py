"""The HTTP service: detection, the operator's console and its API, and the Bento. Needs the extra `serve`."""
