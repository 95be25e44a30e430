"""What an env's constructor makes of its arguments: `params_for`."""
