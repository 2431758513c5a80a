"""The compiled side of the built-in distances. Related ones share a module, as each is built many times."""
