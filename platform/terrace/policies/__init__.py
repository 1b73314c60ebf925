"""Policy sets, and how `opa` judges a plan by one. runs/policy judges runs, and editing/policy_sets.py changes sets."""
