"""`terrace import` and `terrace discover`: what a team runs today as manifests, with a report of what differs."""
