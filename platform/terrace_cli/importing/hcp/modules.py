"""Copies every version of the organization's private modules."""

from urllib.parse import quote

from terrace_cli.importing.hcp.destination import Destination
from terrace_cli.importing.hcp.organization import Organization, Row
from terrace_cli.importing.hcp.report import Item, Report


def copy_modules(organization: Organization, destination: Destination, report: Report, overall: Item) -> None:
    api = organization.api
    present = {f"{row['name']}/{row['system']}": row["versions"] for row in destination.rows("modules/")}
    if (listed := api.rows_if_any(f"{organization.path}/registry-modules")) is None:
        overall.note("todo", "modules", "HCP does not list them for this token, so none is copied.")
    for module in map(Row, listed or []):
        # The list also has public modules that the organization recommends, and those shared by others.
        if module["registry-name"] != "private" or module["namespace"] != organization.name:
            continue
        path = f"{quote(module['name'], '')}/{quote(module['provider'], '')}"
        item, copied = report.add("module", path.lower(), f"{organization.name}/{path}"), []
        for version in (entry["version"] for entry in module["version-statuses"] or [] if entry["status"] == "ok"):
            if version in present.get(item.name, []):
                continue
            with item.noting_errors(version):
                if destination.writes:
                    with api.download(api.module_link(item.hcp_name, quote(version, "")), "the archive") as file:
                        destination.send("PUT", f"modules/{path}/{quote(version, '')}/", file, "application/gzip")
                copied.append(version)
        if copied:
            item.done.append(f"copy {' '.join(copied)}")
        advice = f"In code, change its source to localterraform.com/{destination.tenant}/{item.name}."
        item.note("todo", "", f"{advice} Publish new versions with `terrace module publish`.")
