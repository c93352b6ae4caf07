"""From rows at any rate to steps of one period: segments, then smoothing, then resampling."""
