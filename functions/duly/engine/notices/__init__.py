"""From an event to the notice that a subscriber receives."""
