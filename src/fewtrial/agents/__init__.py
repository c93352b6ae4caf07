"""Agents: thin classes that validate, allocate and grow the arrays that kernels work on."""
