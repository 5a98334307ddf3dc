"""Turns another scheduler's definitions into a jobs file. Nothing in the input is ever run or called."""
