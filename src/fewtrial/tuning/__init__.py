"""From a plant that nothing is known of to a confirmed controller: `ft.tune`."""
