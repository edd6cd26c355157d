"""Matrix products, tiled for registers and blocked for caches.

A product is over an index space: the axes of the result, then the *depth* axes, which are summed.
Its operands are any strided views of that space, so transposes, stacks of matrices and the
overlapping windows of a convolution need no copy. `blocking` chooses the sizes of these loops:

    for each task, on any thread:          products    some bands, and a block of columns
        for each block of depth:           tasks       the right operand is packed here, if at all
            for each band of rows:                     and the left one here
                for each register tile:    bands
                    for each depth:        microkernel
                the epilogue, after the last block
"""
