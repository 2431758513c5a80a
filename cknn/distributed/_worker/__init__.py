"""What runs on a worker: the shards, the boxes around them, and the pages of candidates that they give."""
