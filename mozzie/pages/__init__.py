"""The two interactive pages, of `review` and `serve`. Each is plain HTML, with its script and style put inline."""
