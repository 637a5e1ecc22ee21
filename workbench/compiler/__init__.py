"""From a traced graph to fused kernels, which read each array once and keep the rest in registers.

Read the files in this order. ``values`` is the graph that each pass takes and gives.

    lowering      a traced graph, at one call's shapes, in a few dozen simple ops
    simplifying   without repeats, constants and steps that change nothing
    scheduling    grouped into kernels, with NumPy's calls between them
    staging       one kernel as loops over a row
    cpu/, cuda    those loops as text, for LLVM or for NVRTC
    running       the kernels and calls as straight-line Python
"""
