"""The oracle of a softmax."""
