"""Whether a program still works on what it was attached to. The failures' names are those of the decision schema."""

from gatewright.events.program_records import Attachment, CertificationFailure

EXPLANATIONS: dict[CertificationFailure, str] = {
    "repository_identity_mismatch": "This is not the repository in which it started: it has been moved or copied, "
    "or its history has been replaced.",
    "integration_ref_mismatch": "Its branch is not where it left it. Commits on top of it can be taken up. "
    "Otherwise put it back: git branch -f gatewright/{name} {commit}",
    "dirtyloops_generation_mismatch": "Gatewright has been changed since it started.",
    "dirtyloops_adapter_mismatch": "Gatewright's harnesses have been changed since it started.",
    "source_parity_stale": "The engine that drives it is running other code than is now installed. Stop that engine.",
}


def failures(attached: Attachment, found: Attachment, *, is_in_place: bool) -> tuple[CertificationFailure, ...]:
    holds = (
        (attached.repository, attached.common_dir) == (found.repository, found.common_dir),
        is_in_place,
        attached.build.engine == found.build.engine,
        attached.build.adapters == found.build.adapters,
        found.build.loaded == found.build.on_disk,
    )
    return tuple(failure for failure, held in zip(EXPLANATIONS, holds, strict=True) if not held)
