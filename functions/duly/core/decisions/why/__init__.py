"""One sentence on what became of an occurrence, whether a rerun is safe, and what to do next."""
