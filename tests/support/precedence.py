"""Defines one key at every level, then takes the strongest away until only the default is left."""

MODULE = """
variable "word" { default = "level-1" }
resource "terraform_data" "kept" { input = var.word }
output "word" { value = terraform_data.kept.output }
"""


def word(level):
    return [{"key": "word", "value": f"level-{level}"}, {"key": "undeclared", "value": "x"}]


def tfvars(level):
    return f'word = "level-{level}"\nundeclared = 1\n'


def walk_down(tenant, source, *, variable_files, variables_from=None, folder="", files=()):
    """`folder` is the module's, below the source's root. Returns the sources that won, in turn."""
    is_wrapped = "module" in source
    tenant_wide = tenant.variable_set("everywhere", allWorkspaces=True, variables=word(4))
    tenant.variable_set("attached", variables=word(5))
    enforced = tenant.variable_set("rules", enforced=True, allWorkspaces=True, variables=word(11))
    from_env = [{"key": "TF_VAR_word", "value": "level-2", "environmentVariable": True}]
    placed = [*files, {"path": "envs/production.vars", "content": tfvars(6)}]
    workspace = tenant.workspace(
        **source,
        autoPlan=False,
        files=[*placed, {"path": f"{folder}terraform.tfvars", "content": tfvars(3)}],
        variableSets=["attached"],
        tfvarsPaths=["envs/production.vars"],
        variablesFrom=variables_from or [],
        variables=from_env + word(8),
        variableFiles=variable_files,
    )
    for_one_run = word(10)
    removals = {
        11: enforced.delete,
        10: for_one_run.clear,
        9: lambda: workspace.patch(variableFiles=[]),
        8: lambda: workspace.patch(variables=from_env),
        **({7: lambda: workspace.patch(variablesFrom=[])} if variables_from else {}),
        6: lambda: workspace.patch(tfvarsPaths=[]),
        5: lambda: workspace.patch(variableSets=[]),
        4: tenant_wide.delete,
        **({} if is_wrapped else {3: lambda: workspace.patch(files=placed)}),
        2: lambda: workspace.patch(variables=[]),
        1: lambda: None,
    }
    won = []
    for level, remove in removals.items():
        run = workspace.queue(variables=for_one_run)
        run.reaches("applied")
        reported = run.read("variables/")

        assert workspace.outputs() == {"word": f"level-{level}"}
        shown = None if level == 9 and "path" in variable_files[0] else f"level-{level}"
        assert (reported["word"]["level"], reported["word"]["value"]) == (level, shown)
        assert [item["level"] for item in reported["word"]["overridden"]] == [
            lower for lower in removals if lower < level
        ]
        assert reported["word"]["change"] == ("changed" if won else None)
        assert level < 3 or reported["undeclared"]["unused"]
        won.append(reported["word"]["source"])
        remove()
    return won
