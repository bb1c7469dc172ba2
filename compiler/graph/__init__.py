"""The graph of stages, and its rewrites: from what the user wrote to fusion groups."""
