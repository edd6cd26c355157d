"""Elementary functions as inline vector code. LLVM's own intrinsics become one C call per lane.

Each takes float32 or float64 values of one type, with any number of lanes. Results are within
4 ulp of NumPy's, special values follow C99, and no lane's result depends on another lane.
Polynomials are minimax fits by Remez's exchange, weighted for the function's relative error.
"""
