"""One shard of an audit: its cases, and the record of what they covered."""
