"""The physics of the built-in plants."""
