"""A compiled env against its original, on the statistics of runs that replay nothing."""
