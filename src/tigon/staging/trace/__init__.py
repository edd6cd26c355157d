"""The state of one trace: its heap, regions, places, patterns and guards."""
