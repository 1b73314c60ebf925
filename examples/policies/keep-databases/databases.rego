package databases

# A replacement has the action "delete" too.
deny contains sprintf("%s is a database, and may not be deleted or replaced", [change.address]) if {
	some change in input.resource_changes
	change.type in data.database_types
	"delete" in change.change.actions
}
