"""Envs of other interfaces than Gymnasium's, behind a thin wrapper that both backends can run."""
