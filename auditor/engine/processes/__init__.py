"""Worker processes and kernel processes, each with the client that talks to it."""
