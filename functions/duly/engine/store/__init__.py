"""Reading the table and committing to it, with all that must go with a commit."""
