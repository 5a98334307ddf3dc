"""Which events a change raises, and what a subscriber is told."""
