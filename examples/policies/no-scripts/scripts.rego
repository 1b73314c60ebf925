package scripts

deny contains sprintf("%s has a %s provisioner", [address(path, resource), provisioner.type]) if {
	walk(input.configuration, [path, resource])
	some provisioner in resource.provisioners
}

deny contains sprintf("%s runs a program", [address(path, resource)]) if {
	walk(input.configuration, [path, resource])
	resource.type in data.program_types
}

deny contains sprintf("%s runs a program", [action.address]) if {
	some action in input.action_invocations
	action.type in data.program_types
}

deny contains "The workspace has hooks" if {
	some task in data.terrace.workspace.spec.tasks
	task.script
	not data.terrace.tenant in data.tenants_with_hooks
}

# The configuration gives an address without the modules that lead to it.
address(path, resource) := concat(".", array.concat(modules, [resource.address])) if {
	modules := [sprintf("module.%s", [path[i + 1]]) | path[i] == "module_calls"; path[i + 2] == "module"]
}
