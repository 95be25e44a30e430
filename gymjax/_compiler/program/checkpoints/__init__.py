"""State to and from the export format."""
