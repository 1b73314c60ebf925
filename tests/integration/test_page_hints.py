"""A page's hint names the true cause."""

import pytest


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("q=zebra", "No workspace matches “zebra”"),
        ("q=app&status=none", "No workspace matches these filters"),
        ("q=app&only=drifted", "No workspace matches these filters"),
    ],
)
def test_an_empty_fleet_blames_the_search_only_when_nothing_else_filters(cast, waiting, query, hint):
    assert hint in cast.viewer.browser().get(f"/?{query}").text


@pytest.mark.parametrize(("allow_self", "ending"), [(True, "."), (False, " who is not one of its authors.")])
def test_a_tenant_with_too_few_approvers_is_told_which_administrator_can_help(cast, runner_for, allow_self, ending):
    cast.root("PATCH", "tenants/acme/", {"spec": {"approval": {"required": 3, "allowSelf": allow_self}}})
    runner = runner_for(cast.workspace()).plan()
    assert f"needs a platform administrator{ending}" in cast.viewer.browser().get(f"/{runner.path}").text
