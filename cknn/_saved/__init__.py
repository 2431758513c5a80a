"""The saved-model file, which holds a JSON header and arrays. See docs/file-format.md."""
