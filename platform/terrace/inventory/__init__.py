"""What each workspace manages and is made with. The worker derives it from states and runs, for people to search."""
