"""State to and from a live Python env: `state_from` and `render`."""
