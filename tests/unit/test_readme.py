"""A module's README is untrusted text."""

import re

import pytest

from terrace.ui.modules import readme
from terrace.ui.modules.readme import readme_html


def test_markdown_is_formatted_as_terraform_docs_writes_it():
    html = readme_html(
        "# Title\n<!-- BEGIN_TF_DOCS -->\n\n| Name | Default |\n|---|:-:|\n"
        '| <a name="input_a_b"></a> [a\\_b](#input\\_a\\_b) | `"<br>"` |\n\n'
        "[![Build](https://ci.test/badge.svg)](https://ci.test/ 'title')\n\n```hcl\na = 1\n```"
    )

    assert re.sub(r"\s*\n\s*|(?<=>) +", "", html) == (
        '<h3>Title</h3><p></p><table tabindex="0"><thead><tr><th>Name</th><th>Default</th></tr></thead>'
        "<tbody><tr><td>a_b</td><td><code>&quot;&lt;br&gt;&quot;</code></td></tr></tbody></table>"
        '<p><a href="https://ci.test/" rel="nofollow noopener noreferrer">Build</a></p><pre><code>a = 1</code></pre>'
    )


@pytest.mark.parametrize(
    "text",
    [
        '<script>alert(1)</script> <img src=x> <b hx-post="/">',
        "[a](javascript:alert(1)) [b](JaVa&#x53;cript:x) [c](data:image/png;base64,AA) <vbscript:x>",
        "[a](/accounts/logout/) [b](//host.test) [c](../x) [d][e]\n\n[e]: file:///x",
        "![<b>](https://host.test/pixel.png) ![![a](https://host.test/a)](https://host.test/b)",
    ],
)
def test_nothing_runs_loads_or_leads_into_terrace(text):
    assert set(re.findall(r"<[^>]*>", readme_html(text))) == {"<p>", "</p>"}


def test_a_link_cannot_be_multiplied():
    assert readme_html(f"{'[a] ' * 100}\n\n[a]: https://host.test/{'x' * 20_000}").startswith("<pre")


def test_what_takes_too_long_is_shown_as_written(monkeypatch):
    monkeypatch.setattr(readme, "MOST_SECONDS", 0.01)

    assert readme_html("<b>" + "![" * 20_000).startswith('<pre class="value">&lt;b&gt;![')
