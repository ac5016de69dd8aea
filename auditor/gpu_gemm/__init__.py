"""Judging a large gemm where its arrays already are, on the GPU. docs/gpu-check.md describes it.

`product` is light to import. The rest loads Numba, and is imported only once a product qualifies.
"""
