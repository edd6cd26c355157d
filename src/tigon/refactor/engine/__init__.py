"""One abstract interpretation of the whole program.

It finds what each value may be, who calls whom, and what is read and written. Local variables
are followed statement by statement; everything else lives in cells, which only grow. A body is
interpreted again whenever a cell that it read has grown, so its last run sees the fixed point.
"""
