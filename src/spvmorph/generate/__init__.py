"""Making variants: which passes run, in what order, and with which donors."""
