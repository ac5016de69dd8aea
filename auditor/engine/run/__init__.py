"""A whole run: its audits, the schedule of their shards, and their totals."""
