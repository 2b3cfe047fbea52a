"""Judges a card by the faults that its driver, `gputui doctor` and the stress test report."""

from collections.abc import Iterator

from gputui.base.text import count, join_and, sentence
from gputui.check.evidence import CardEvidence, stop_reason
from gputui.check.findings import Figure, Finding, Remark, Severity, Untested
from gputui.doctor import findings
from gputui.doctor.findings import DiagnosisCode
from gputui.model.problem import Code

MEMORY_PROBLEMS: dict[Code, Severity] = {
    "remap-failed": "reject",
    "reset-advised": "reject",
    "remap-pending": "warn",
    "memory-failing": "reject",
    "past-errors": "warn",
    "memory-worn": "warn",
}
RECORDED_FAULTS: dict[Code, Severity] = {
    "stress-failed": "reject",
    "gpu-hangs": "reject",
    "gpu-crashes": "reject",
    "kernel-fails": "reject",
    "reset-failed": "reject",
    "gpu-reset": "warn",
    "xid": "warn",  # driver bugs also cause Xids, so an Xid makes the verdict inconclusive
}
ECC_PROBLEMS: tuple[Code, ...] = ("memory-failing", "past-errors")
FAULTS_OF_THE_CARD: tuple[DiagnosisCode, ...] = ("gpu-lost", "gpu-hangs", "gpu-crashes")
# The doctor's findings that the check skips, because it judges the same facts from the card's own problems.
JUDGED_ELSEWHERE: tuple[DiagnosisCode, ...] = (
    "link-narrow",
    "link-slow",
    "link-errors",
    "fabric-down",
    "fabric-errors",
    "gpu-reset",
    "past-fault",
    "past-unknown",
    "memory-failing",
    "reset-advised",
    "stress-failed",
    "xid",
)


def memory_health(evidence: CardEvidence) -> Iterator[Remark]:
    card, earlier = evidence.card, evidence.earlier
    health, earlier_health = card.memory_health, earlier.memory_health
    new = max(
        card.errors.growth_since(earlier.errors).get("ecc_uncorrected", 0),
        *(record.counter_growth.get("ecc_uncorrected", 0) for record in evidence.records),
        0
        if earlier_health.lifetime_uncorrected is None
        else (health.lifetime_uncorrected or 0) - earlier_health.lifetime_uncorrected,
    )
    if new:
        summary = f"It had {count(new, 'uncorrected memory error')} during the check."
        yield Finding("memory-health", "reject", summary, 0, new)
    if corrected := card.errors.growth_since(earlier.errors).get("ecc_corrected"):
        summary = f"It corrected {count(corrected, 'memory error')} during the check."
        yield Finding("memory-health", "warn", summary, 0, corrected)
    for problem in card.problems:
        if problem.code in MEMORY_PROBLEMS and not (new and problem.code in ECC_PROBLEMS):
            yield Finding("memory-health", MEMORY_PROBLEMS[problem.code], sentence(problem.detail))
    if counts := [n for n in (health.lifetime_uncorrected, card.errors.ecc_uncorrected) if n is not None]:
        yield Figure(
            "ECC errors",
            0,
            max(counts),
            "",
            "reject" if new or card.errors.ecc_uncorrected else "warn" if max(counts) else None,
        )
    elif card.make.ecc_enabled is False:
        yield Finding(
            "memory-health", "note", "ECC is turned off, so its memory errors are neither corrected nor counted."
        )
        yield Untested("past memory errors, since ECC is turned off")
    elif card.state == "ok" and not card.fault:
        yield Untested("past memory errors, of which the driver keeps no count")
    if retired := [
        n for n in (health.remapped_corrected, health.remapped_uncorrected, health.retired_pages) if n is not None
    ]:
        severity: Severity | None = "reject" if health.remap_failed else "warn" if health.remap_pending else None
        yield Figure("remaps", None, sum(retired), "", severity)


def from_doctor(finding: findings.Diagnosis, *, has_been_judged: bool) -> Finding:
    """Convert a finding of `gputui doctor` to a finding of `gputui check`.

    An error in the host's setup makes the verdict inconclusive only if the card could not be read or tested.
    """
    if finding.code in FAULTS_OF_THE_CARD and finding.confidence == "confirmed":
        return Finding(finding.code, "reject", finding.summary)
    if finding.code == "kernel-fails" and finding.severity == "error" and finding.confidence == "confirmed":
        return Finding(finding.code, "reject", finding.summary)  # the card gave wrong answers under every driver
    if finding.code == "loaders-disagree" and finding.severity == "warning":
        # The system's own OpenCL loader lists the card, so nothing on the host is broken.
        return Finding(finding.code, "note", finding.summary)
    is_fatal = finding.severity == "error" and (finding.code in FAULTS_OF_THE_CARD or not has_been_judged)
    return Finding(finding.code, "warn", finding.summary, is_inconclusive=is_fatal)


def judge_diagnosis(evidence: CardEvidence) -> Iterator[Remark]:
    """Yield findings from the report of `gputui doctor`, the card's recorded faults and any missing readings."""
    card = evidence.card
    has_been_judged = bool(card.age_s is not None and not card.fault) and all(r.worked_s for r in evidence.records)
    stress_failures = {record.reason for record in evidence.records if record.verdict == "fail"}
    for finding in evidence.diagnosis:
        if finding.severity != "note" and finding.code not in JUDGED_ELSEWHERE:
            yield from_doctor(finding, has_been_judged=has_been_judged)
    diagnosed = {finding.code for finding in evidence.diagnosis if finding.severity == "error"} - set(JUDGED_ELSEWHERE)
    ended_xids = [problem for problem in evidence.earlier.problems if problem.code == "xid" and not card.has("xid")]
    for problem in ended_xids:
        summary = (
            f"It had a fault before the check: {problem.detail}. It has passed its tests since, so check it again."
        )
        yield Finding("xid", "warn", summary, is_inconclusive=True)
    for problem in card.problems:
        if (
            problem.code in RECORDED_FAULTS
            and problem.code not in diagnosed
            and not (stress_failures and problem.code == "stress-failed")
        ):
            hint = "" if problem.code == "xid" else f" If it has been repaired, run `gputui clear {card.index}`."
            summary = sentence(problem.detail) + hint
            yield Finding(problem.code, RECORDED_FAULTS[problem.code], summary, is_inconclusive=problem.code == "xid")
    if card.state == "asleep":
        yield Finding("no-readings", "warn", "It is asleep, and reading it would wake it.", is_inconclusive=True)
    elif card.state == "lost" and diagnosed.isdisjoint(FAULTS_OF_THE_CARD) and not stress_failures:
        # The doctor did not find the card lost, so it was lost after the doctor ran.
        yield Finding("gpu-lost", "reject", f"It was lost during the check: {card.problem}.")
    elif card.has("inforom-corrupt"):
        yield Finding("memory-health", "warn", "Its past memory errors cannot be read.", is_inconclusive=True)
    elif (gap := card.fault or card.has("past-unknown")) and gap.meaning.health == "unknown" and not diagnosed:
        yield Finding("no-readings", "warn", f"It could not be judged in full: {gap.detail}.", is_inconclusive=True)
    elif card.age_s is None and not card.fault and card.driver:
        remedy = " Persistence mode fixes a slow start." if card.driver == "nvidia" else ""
        summary = f"It could not be read in time: its driver was slow to start, or the host is too busy.{remedy}"
        yield Finding("no-readings", "warn", summary, is_inconclusive=True)


def judge_stress(evidence: CardEvidence) -> Iterator[Remark]:
    """Yield the results of the card's stress test, and what the test left out."""
    if evidence.why_not_stressed:
        yield Finding(
            "not-tested",
            "warn",
            f"It was not stress-tested, since it {evidence.why_not_stressed}.",
            is_inconclusive=True,
        )
    for record in evidence.records:
        prefix = f"Partition {record.number}: " if record.partition else ""
        summary = prefix + sentence(record.explanation or "")
        reason = stop_reason(record)
        if record.verdict == "fail" and reason != "link-errors":
            yield Finding(reason or "fail", "reject", summary, 0 if record.errors else None, record.errors or None)
        elif record.verdict == "inconclusive":
            yield Finding(reason or "inconclusive", "warn", summary, is_inconclusive=True)
        yield from (Finding("remark", "note", prefix + sentence(remark)) for remark in record.remarks)
        if record.verdict == "pass" and (missed := [n for n, test in record.tests.items() if test.status == "not-run"]):
            yield Finding(
                "not-tested", "warn", f"There was no time for these tests: {join_and(missed)}.", is_inconclusive=True
            )
        stopped = ", since the check stops at the first fault" if record.verdict == "fail" else ""
        for status, cause in (("skipped", ""), ("not-run", stopped)):
            if names := [name for name, test in record.tests.items() if test.status == status]:
                yield Untested(f"the {join_and(names)} test{'s' if names[1:] else ''}{cause}")
        yield from (
            Untested(f"{name}, since gputui's test kernel may have a bug")
            for test in record.tests.values()
            for name in test.left_out
        )
        if record.worked_s and record.peak_temperature_c is None:
            yield Untested("heat, since it has no temperature sensor")
    if (whole := evidence.record) and whole.memory_tested_bytes:
        yield Figure("memory tested", whole.memory_free_bytes, whole.memory_tested_bytes, "B")
