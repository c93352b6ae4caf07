"""The checks behind a verdict: the model against held-out data, the policy in plausible models, and the trials."""
