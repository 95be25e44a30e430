"""A whole run from a config. Worker processes import `factory`, so nothing is imported here."""
