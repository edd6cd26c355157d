"""One model for each kind of Python value."""
