"""From a file or a data frame to arrays, in the first log's units."""
