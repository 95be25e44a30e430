"""The plumbing of env libraries."""
