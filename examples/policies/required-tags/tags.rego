package tags

deny contains sprintf("%s %s the tag %s", [change.address, fault(change.change), tag]) if {
	some change in input.resource_changes
	change.mode == "managed"
	some action in change.change.actions
	action in {"create", "update"}
	can_be_tagged(change.change)
	some tag in data.required_tags
	not has_tag(change.change, tag)
}

fault(change) := "has tags that are sensitive or not yet known, so it may lack" if is_hidden(change)

else := "lacks"

is_hidden(change) if change.after_unknown.tags == true

is_hidden(change) if change.after.tags == "(sensitive value)"

# The AWS provider adds its default tags to `tags_all`.
fields := {"tags", "tags_all"}

can_be_tagged(change) if "tags" in object.keys(change.after)

can_be_tagged(change) if change.after_unknown.tags

has_tag(change, tag) if {
	some field in fields
	not change.after[field][tag] in {"", null}
}

has_tag(change, tag) if {
	some field in fields
	change.after_unknown[field][tag] == true
}
