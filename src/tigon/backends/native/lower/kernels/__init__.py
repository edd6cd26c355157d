"""The code for single primitives. `table` lists them."""
