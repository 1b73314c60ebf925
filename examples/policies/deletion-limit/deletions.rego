package deletions

deleted := [change.address |
	some change in input.resource_changes
	"delete" in change.change.actions
]

deny contains sprintf("The plan deletes %d resources, and the limit is %d", [count(deleted), data.most_deletions]) if {
	count(deleted) > data.most_deletions
}
