package sources

providers contains provider.full_name if some provider in input.configuration.provider_config

providers contains change.provider_name if some change in input.resource_changes

deny contains sprintf("The provider %s is not allowed", [name]) if {
	some name in providers
	not allowed(name, data.allowed_providers)
}

# Modules can call modules, to any depth.
deny contains sprintf("The module %s comes from %s, which is not allowed", [name, call.source]) if {
	walk(input.configuration, [_, module])
	some name, call in module.module_calls
	not is_local(call.source)
	not allowed(call.source, data.allowed_modules)
}

is_local(source) if strings.any_prefix_match(source, ["./", "../"])

allowed(source, prefixes) if {
	strings.any_prefix_match(source, prefixes)
	not contains(source, "..")
}
