"""Reading diagnostics and progress out of what the engines print."""

from terrace_masking.redactor import Redactor
from terrace_runner.engine.cli import first_error
from terrace_runner.reporting.diagnostics import Diagnostics
from terrace_runner.reporting.progress import Progress

WARNING = """
Warning: Check block assertion failed

  on .terraform/modules/operator/checks.tf line 3, in check "size":
   3:     condition = var.size > 9
    ├────────────────
    │ var.size is 1

It is small.

───────────────────────────────────────

Saved the plan to: tfplan
"""
ERROR = """
Error: Invalid value for input variable

  on /run/variables/06.tfvars line 1:
   1: login = { size = "x", password = "unmarked" }

The given value is not suitable, and neither is a secret
that was wrapped.
"""


class Sent(list):
    def put(self, report, key=None):
        self.append(report)


def test_a_diagnostic_has_its_place_and_no_line_of_values():
    redactor = Redactor()
    redactor.add_given(["a secret that was wrapped"])
    diagnostics = Diagnostics(sent := Sent(), redactor)

    diagnostics.read(WARNING + ERROR, failed=True)

    error, warning = sent[-1]
    assert (error["severity"], error["file"], error["line"], error["snippet"]) == ("error", "06.tfvars", 1, "")
    assert error["detail"] == "The given value is not suitable, and neither is (sensitive value)."
    assert (warning["file"], warning["line"], warning["detail"]) == ("checks.tf", 3, "It is small.")
    assert warning["snippet"].endswith("var.size is 1")


def test_an_error_that_the_runner_mended_goes_and_a_warning_stays_once():
    diagnostics = Diagnostics(sent := Sent(), Redactor())

    diagnostics.read(WARNING + ERROR, failed=True)
    diagnostics.read(WARNING, failed=False)

    assert [item["severity"] for item in sent[-1]] == ["warning"]


def test_diagnostics_are_capped():
    diagnostics = Diagnostics(sent := Sent(), Redactor())

    diagnostics.read("".join(f"\nError: Number {n}\x00\n\n{'x' * 5000}\n" for n in range(60)), failed=True)

    assert (len(sent[-1]), sent[-1][0]["summary"], len(sent[-1][0]["detail"])) == (50, "Number 0", 4000)


def progress_in(text, *planned):
    progress = Progress(sent := Sent(), Redactor())
    progress.expect({address: address for address in planned})
    progress.read(text)
    progress.fail_the_rest()
    return [(item["address"], item["action"], item["status"], item["id"]) for item in sent]


def test_only_the_engines_own_lines_are_progress():
    address = 'a.b["x: Creating... [y"]'
    text = f"""{address}: Creating...
{address} (local-exec): a.c: Creation complete after 1s [id=false]
{address}: Still creating... [10s elapsed]
{address}: Creation complete after 1m2s [id=i-1 [x]]
a.c: Modifying... [name=no-id]
"""

    assert progress_in(text, address, "a.c") == [
        (address, "create", "applying", ""),
        (address, "create", "done", "i-1 [x]"),
        ("a.c", "update", "applying", ""),
        ("a.c", "update", "failed", ""),
    ]


def test_a_deposed_object_counts_for_the_row_that_the_plan_has():
    left = "a.b (deposed object 0a1b)"
    text = f"{left}: Destroying... [id=old]\na.b: Destruction complete after 0s\n"

    assert progress_in(text, left, "a.b")[-1] == (left, "delete", "done", "old")
    assert progress_in(text, "a.b")[-1] == ("a.b", "delete", "done", "old")


def test_a_run_that_cannot_read_a_remote_state_says_why():
    printed = """
Error: data.terraform_remote_state.net: Unable to read remote state


Error: Error loading state error

  with data.terraform_remote_state.net,
  on main.tf line 2, in data "terraform_remote_state" "net":
   2:   backend = "remote"

The workspace acme/net does not exist
or is not shared with this tenant.
"""

    assert first_error(printed) == (
        "Error loading state error (main.tf line 2). "
        "The workspace acme/net does not exist or is not shared with this tenant."
    )
