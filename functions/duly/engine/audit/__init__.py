"""The background walk over the table, which repairs what a crash or damage has left."""
