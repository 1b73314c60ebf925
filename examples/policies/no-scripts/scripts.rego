package scripts

deny contains sprintf("%s has a %s provisioner", [resource.address, provisioner.type]) if {
	walk(input.configuration, [_, resource])
	some provisioner in resource.provisioners
}

deny contains sprintf("%s runs a program", [resource.address]) if {
	walk(input.configuration, [_, resource])
	resource.mode == "data"
	resource.type == "external"
}

deny contains "The workspace has hooks" if {
	count(data.terrace.workspace.spec.tasks) > 0
	not data.terrace.tenant in data.tenants_with_hooks
}
