"""What the compiler does for each operator, builtin and library function."""
