"""What a checkpoint reaches, how it is matched with live objects, and its files."""
