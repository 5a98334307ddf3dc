"""Lambda entry points. Each turns an event into an engine call, and its result into a reply."""
