"""Where each failure of an earlier supervisor is tested, by its number in the shared reference/supervision.md.

Left out, since they need what Gatewright does not have: limits across runs (11.15, 11.50), task files and their
states (11.10, 12.7, 12.8, 12.11, 12.12), state that is pushed (11.29 to 11.31), scheduled sweeps (11.33), an engine
that stays up between runs (11.54, 11.55), pull requests (11.58) and a web view (11.59). 12.18 is about speed.
"""

import re
from pathlib import Path

SCENARIOS = {
    "11.1": "a_declined_document_that_is_handed_in_again an_idle_builder_is_named idle_dispatches_are_counted",
    "11.2 12.5": "prose_is_not_a_verdict a_pass_in_a_report_that_breaks_its_contract",
    "11.3 12.13": "nobody_is_paid_to_review_the_same_tree_again a_new_report_is_not_new_work",
    "11.4": "work_that_was_merged_by_hand_does_not_land_again a_name_in_use",
    "11.5 11.35": "a_harness_that_cannot_start_costs_nothing a_failing_setup_is_a_question_and_costs_nothing",
    "11.6": "an_interrupted_agent_resumes_its_conversation",
    "11.7 11.37": "a_critic_that_dies_is_retried_once a_number_of_repairs_is_a_cap",
    "11.8 11.9": "an_added_round_is_one_round_and_a_pass_in_the_last_counts",
    "11.11 11.38": "a_critics_question_is_not_hidden_behind_its_pass",
    "11.12 12.6": "rework_goes_to_the_builder review_again_is_the_one_way",
    "11.13": "a_request_for_scope_opens_those_paths",
    "11.14": "resuming_with_the_same_budget_adds_no_question",
    "11.16": "bounces_are_per_dispute",
    "11.17": "every_command_that_a_stopped_run_names_is_real",
    "11.18": "cancelling_can_be_undone",
    "11.19 11.20 11.21": "no_clock_changes_what_an_answer_resolves an_answer_names_its_question_and_candidate",
    "11.22 11.23": "a_gate_cannot_be_approved_before_it_opens",
    "11.24": "a_failure_after_cancelling_is_charged",
    "11.25 11.27": "a_second_engine_leaves_the_run_to_the_first of_engines_that_start_together_one_drives",
    "11.26 11.32": "a_kill_at_every_point",
    "11.28": "approved_work_does_not_land_under_a_pause no_resume_only_records",
    "11.34": "without_enforcement_everything_is_still_metered",
    "11.36": "a_person_may_have_the_runs_branch_checked_out",
    "11.39": "a_section_may_be_required_by_the_verdict",
    "11.40 12.16": "the_ledger_has_open_closed_failed_and_refused_entries",
    "11.41": "usage_adds_up live_usage_counts_each_response_once",
    "11.42": "it_names_the_evidence_who_approved_the_models",
    "11.43": "it_makes_no_difference_whether_the_agent_committed",
    "11.44 11.46": "a_conflict_goes_back_to_the_builder local_changes_in_the_way_are_a_question",
    "11.45": "a_lock_file_that_setup_rewrites",
    "11.47": "two_entries_run_at_once a_critics_edit_is_discarded",
    "11.48": "setup_runs_for_each_check",
    "11.49": "a_fan_out_keeps_within_its_caps",
    "11.51 12.17": "a_time_limit_ends_a_command a_stop_ends_the_whole_tree the_engines_death_ends_the_tree",
    "11.52": "a_signal_saves_the_edits pause_lets_the_dispatch_finish",
    "11.53": "a_kill_during_a_dispatch",
    "11.56": "a_template_with_an_empty_slot_does_not_start",
    "11.57": "from_a_subdirectory",
    "12.1": "an_agent_cannot_decide_with_a_persons_commands",
    "12.2": "an_agents_own_word_grants_nothing_even_when_it_commits",
    "12.3": "a_fabricated_pass_is_rejected",
    "12.4": "a_new_candidate_needs_new_evidence land_does_not_cover_work_that_is_written_afterwards",
    "12.9": "a_failed_review_and_a_rejection_return_with_their_reasons",
    "12.10": "other_work_goes_on_while_a_question_is_open",
    "12.14": "failures_are_counted_afresh_in_each_round",
    "12.15": "an_agent_is_stopped_at_the_response_that_breaks_its_budget",
    "12.19": "a_shallow_clone replay_finds_every_decision_again",
}


def test_each_has_its_test():
    source = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("test_*.py"))
    named = " ".join(SCENARIOS.values()).split()
    assert [name for name in named if not re.search(rf"^def test_{name}", source, re.MULTILINE)] == []
