"""This package turns a test command's runs into evidence: what ran, what it proves, and what was weakened.

An exit code says only that a command was content, and a builder can edit what produces it. So the command is run on up
to four trees, and each test's result is read:

    tree                       code        tests and set-up    asks
    the base                   base        base                What passed and failed before?
    the candidate              candidate   candidate           Does it pass?
    the old tests' tree        candidate   base                Would the old tests have passed it?
    the new tests' tree        base        candidate           Do the new tests prove anything?

Say that a builder breaks `test_total`, and then skips it. The candidate passes. In the old tests' tree the skip is gone
and the test fails, which is a concern. Had the builder only renamed the test, it would have passed there.

`recording.py` has a run report its results, through the `plugins/` or in the formats of `junit.py` and `tap.py`.
`changes.py` and `set_up.py` tell a change's tests from its code, and `additions.py` whether it only adds tests.
`tampering.py` looks for what no run can show. `comparison.py` says what the runs do show, and `memory.py` keeps what
outlasts a run. The engine's `suite_runs.py` does the runs.
"""
