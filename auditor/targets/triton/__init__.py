"""What Triton's kernels need in order to be audited. Triton itself is imported only once a target has done so."""
