"""A package, so that a fixture can last for this folder's tests and no longer."""
