"""What is wrong with the values of a log that was read correctly."""
