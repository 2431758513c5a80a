"""The way of a call: a request, its batches and chunks, and the lists that come back."""
