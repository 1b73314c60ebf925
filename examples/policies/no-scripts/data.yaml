tenants_with_hooks: []
