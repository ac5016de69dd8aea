"""Judging a large gemm where its arrays already are, on the GPU. docs/bench.md says why the verdict is the host's.

`product` is light to import. The rest loads Numba, and is imported only once a product qualifies.
"""
