"""The IR: pure SSA functions, and the means to build, check and print them."""
