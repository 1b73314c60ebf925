"""Many workspaces at once, across tenants: finding them, and acting on them."""
