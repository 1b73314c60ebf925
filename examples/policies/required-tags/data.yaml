required_tags: [owner, cost-center]
