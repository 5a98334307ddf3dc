"""The one pass over the table for rows that must move.

Each module named `format_N_topic` has a `step(context, rows) -> bool`. Given a slice of a scan, it moves
the rows that it knows with guarded writes, and says whether it found any. It may see a row more than once.
"""
