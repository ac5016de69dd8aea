"""Large dense problems for the typical verdict: data, legal ways of computing on it, and a ladder of faults."""
