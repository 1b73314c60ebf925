most_deletions: 10
