"""Range analysis: what is known of each integer scalar, in terms of the integers before it."""
