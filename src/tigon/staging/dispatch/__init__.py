"""From a call to a trace that is valid for it, and from its outputs back to Python."""
