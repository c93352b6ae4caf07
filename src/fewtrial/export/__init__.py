"""Writing an agent's policy as one C header."""
