"""Arrays and datasets as sources of global batches that can be opened at any position."""
