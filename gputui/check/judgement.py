"""From the evidence to each card's verdict. It reads no card and no clock."""

from collections.abc import Sequence

from gputui.base.records import replace
from gputui.check import condition, expectation, identity, links, specification, twins
from gputui.check.evidence import Evidence
from gputui.check.findings import SEVERITIES, CardResult, Figure, Finding, PeerCopy, Untested, verdict_of
from gputui.sources import names
from gputui.store.config import Settings


def judge(
    every: Sequence[Evidence],
    copies: Sequence[PeerCopy],
    expected: str | None,
    settings: Settings,
    of_the_machine: Sequence[Finding] = (),
) -> list[CardResult]:
    return [_judge(evidence, every, copies, expected, settings, of_the_machine) for evidence in every]


def _judge(
    evidence: Evidence,
    every: Sequence[Evidence],
    copies: Sequence[PeerCopy],
    expected: str | None,
    settings: Settings,
    of_the_machine: Sequence[Finding],
) -> CardResult:
    card, (variants, about_identity) = evidence.card, identity.identify(evidence)
    remarks = [
        *(expectation.judge(evidence, variants, expected) if expected else ()),
        *of_the_machine,
        *about_identity,
        *condition.diagnosis(evidence),
        *specification.judge(evidence, variants, settings),
        *twins.judge(evidence, twins.among(evidence, every), settings),
        *condition.stress(evidence),
        *condition.memory_health(evidence),
        *links.judge(evidence, every, settings),
        *links.judge_copies(card.id, copies),
    ]
    findings = [remark for remark in remarks if isinstance(remark, Finding)]
    subsystem_id = card.make.subsystem_id
    return CardResult(
        id=card.id,
        index=card.index,
        name=card.name,
        verdict=verdict_of(findings),
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        figures=[remark for remark in remarks if isinstance(remark, Figure)],
        untested=list(dict.fromkeys(remark.what for remark in remarks if isinstance(remark, Untested))),
        model=identity.titles(variants) if variants else None,
        pci_id=card.pci_id,
        subsystem_id=subsystem_id,
        board_maker=names.BOARD_MAKERS.get(subsystem_id[:4]) if subsystem_id else None,
        uuid=card.uuid,
        serial=card.make.serial,
        vbios=card.vbios,
        driver=card.driver,
        driver_version=card.driver_version,
        stress=list(evidence.records),
        device=replace(card, processes=(), claims=()),  # a result is shown to strangers
        make=card.make,
    )
