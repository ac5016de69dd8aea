"""Naming what a failure needs, and telling a new bug from one that is already found."""
