"""Ops as a kernel's maintainer would write them in a test, a module for each family and library."""
