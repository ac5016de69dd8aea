"""Ops: a signature, a cost and an oracle each, and the cases that are built from them."""
