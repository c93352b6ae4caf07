"""System identification: from a record of a plant to equations that predict it."""
