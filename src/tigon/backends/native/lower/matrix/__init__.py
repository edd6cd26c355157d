"""Matrix products, tiled for registers and blocked for caches.

A product is over an index space: the axes of the result, then the *depth* axes, which are summed.
Its operands are any strided views of that space, so transposes, stacks of matrices and the
overlapping windows of a convolution need no copy.
"""
