"""The papers' agents and their baselines."""
