"""Array operations, written once in primitives. Each library's front end maps its own calls to these.

Tensor operands of one operation share a format, which is also the result's: promotion is the front end's job.
"""
