"""A Django app, which test_tasks.py copies into a new project."""
