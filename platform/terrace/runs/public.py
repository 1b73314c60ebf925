"""What other apps may use of runs, beside the models and signals. An import rule holds them to it."""

from terrace.runs.actions import acknowledge, approve, cancel, confirm, force_stop, reject
from terrace.runs.api.inbox import approve_one
from terrace.runs.api.runs import log_response, present
from terrace.runs.api.schemas import MOST_APPROVALS, Approve, ApproveMany, NewRun, Reason, RunInfo
from terrace.runs.artifacts.comments import NewComment, add_comment
from terrace.runs.artifacts.comparison import (
    Comparison,
    ComparisonResult,
    Difference,
    changes_in_common,
    compare_plans,
    contrast_plans,
    differences_in,
    is_output,
)
from terrace.runs.artifacts.diagnostics import diagnostics_of
from terrace.runs.artifacts.downstream import downstream_of
from terrace.runs.artifacts.drift_finding import CLEAN, Finding, failed_checks_in_words, why_changing
from terrace.runs.artifacts.evidence import ScriptInfo, approval_of, scripts_of, standing_of, with_evidence
from terrace.runs.artifacts.last_applied import applied_runs, take_all_of
from terrace.runs.artifacts.logs import read_log
from terrace.runs.artifacts.plan_index import ACTIONS, PART_SIZE, PlanIndex, Row, in_reading_order, row_of
from terrace.runs.artifacts.plans import Action, AttributeChange, OutputChange, PlanFacts, ResourceChange, read_plan
from terrace.runs.artifacts.progress import progress_of
from terrace.runs.artifacts.provenance import variables_of
from terrace.runs.artifacts.retention import remove_old_checks
from terrace.runs.artifacts.steps import Step, steps_of
from terrace.runs.artifacts.uploaded import upload_of
from terrace.runs.deletion import abandon_workspace, begin_deletion, keep_workspace, require_unlocked, retire
from terrace.runs.fan_out import recount_tenant, set_edited
from terrace.runs.figures import Figures, figures_by_day
from terrace.runs.gates import STATE_TURNED_UP, obstacle_to_approval, stale_gate, would_apply_unattended
from terrace.runs.gates.approvals import ApprovalStatus, stated_reason, unacknowledged_interruption
from terrace.runs.gates.groups import Group, GroupedInbox
from terrace.runs.gates.inbox import APPROVABLE, WAITING, inbox_of
from terrace.runs.gates.policies import PolicyStatus
from terrace.runs.gates.state_identity import BACKEND, LINEAGE, TERRACE, returns_to_terrace, unconfirmed_change
from terrace.runs.jobs.adopted_state import KEPT_HERE
from terrace.runs.jobs.endings import end_runner
from terrace.runs.phases import needs_fresh_runner
from terrace.runs.policy.overrides import Override, offer_to, override
from terrace.runs.policy.previews import start_preview
from terrace.runs.policy.results import PolicyResult, policy_results, results_of
from terrace.runs.queueing import (
    draft_run,
    inputs_changed,
    note_new_inputs,
    queue_automatically,
    queue_run,
    request_dispatch,
    state_changed,
    submit,
    submit_path_check,
)
from terrace.runs.readiness import after_state_write
from terrace.runs.recovery.left_state import take_in_left_state
from terrace.runs.recovery.leftovers import leftovers_of, note_leftovers
from terrace.runs.recovery.restores import count_write, hold_everything, tell_witness
from terrace.runs.scheduling.dispatcher import runs_in_need_of_a_runner
from terrace.runs.scheduling.waiting import SUSPENDED, queued_message
from terrace.runs.secrets.exposure import audited_subjects
from terrace.runs.secrets.history import find_evidence, find_run, notice_set_secrets
from terrace.runs.shown_status import SHOWN_STATUS, STATUS_WORDS, STOPPED, shown_status, shows_status, stored_as
from terrace.runs.transitions import end_canceled, save
from terrace.runs.workspace_status import PASSING_SECONDS, set_readiness
