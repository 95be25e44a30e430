"""The heap on each path through the code, and forking and joining paths."""
