"""Agents and environments by name, sweeps over them, and the papers' experiments."""
