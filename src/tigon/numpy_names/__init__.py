"""NumPy's and SciPy's functions, written over Tigon's ops. `table.py` lists them."""
