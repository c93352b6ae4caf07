"""From recorded logs to evenly spaced steps, in this order:

1. `columns`: what is asked for.
2. `reading/`: files and data frames to arrays, in the first log's units.
3. `cleaning/`: glitches and dead sensors are left out, and angles unwrapped.
4. `sampling/`: unbroken runs of rows are smoothed, and resampled to steps of one period.

`record.load` runs 2 to 4.
"""
