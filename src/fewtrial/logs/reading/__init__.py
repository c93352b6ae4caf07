"""From a file or a data frame to arrays, in the first log's units.

`files` opens and decodes, `layout` finds the separator and the header, and `lines` cuts lines into cells.
`frames` does that for data in memory. `header` finds the wanted columns, and `tables` gathers their cells, as
`numbers` and `times` read them. `sources` runs it all, and applies `units` and the `clock`.
"""
