"""The pages of policy sets, and what the run's page says of its verdicts."""
