"""`duly doctor`, and its checks of a deployment."""
