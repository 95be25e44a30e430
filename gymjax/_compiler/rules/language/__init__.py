"""Python's object model, operators, numbers and text."""
