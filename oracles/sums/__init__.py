"""The oracle of sums of products."""
