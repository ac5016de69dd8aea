"""Large dense problems for the measured verdict: data, legal ways of computing on it, and a ladder of faults."""
