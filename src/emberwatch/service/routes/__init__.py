"""The HTTP routes. Handlers that are not coroutines block, and Starlette runs them in threads."""
