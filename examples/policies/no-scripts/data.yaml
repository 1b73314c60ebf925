program_types: [external, local_command]
tenants_with_hooks: []
