"""From replications to rates, verdicts and ranks."""
