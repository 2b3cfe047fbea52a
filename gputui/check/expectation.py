"""Whether a card is the model that its buyer was promised."""

import re
from collections.abc import Iterator, Sequence

from gputui.base.errors import GputuiError
from gputui.base.text import listed, printable
from gputui.base.units import GIB
from gputui.check import identity, models
from gputui.check.evidence import Evidence
from gputui.check.findings import Figure, Finding, Remark, Severity, in_words
from gputui.check.identity import CODE, MEMORY_SHARES, Trait
from gputui.check.models import Model
from gputui.check.names import SUFFIXES, Name
from gputui.model.device import Device

LONGEST_TEXT = 200


def parse(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise GputuiError(f"a model's name has at most {LONGEST_TEXT} characters")
    meant = models.mentioned(name := Name.of(text))
    if not (meant or name.numbers):
        raise GputuiError(f"{text[:40]!r} names no model; write one such as 'RTX 4090' or 'H100 SXM'")
    if len({model.name for model in meant}) > 1:
        raise GputuiError(f"{text[:40]!r} may be the {identity.titles(meant)}; say which")
    return " ".join(printable(text).split())


def _is_the_model(card: Device, traits: Sequence[Trait], variants: Sequence[Model], wanted: Name) -> bool | None:
    """None if its facts allow that model and others too."""
    meant = [model for model in models.mentioned(wanted) if wanted.allows(model.form)]
    fitting = {model for model in meant if all(trait.fits(model) for trait in traits)}
    own = identity.own_name(card)
    if own and not (variants or models.mentioned(wanted) or wanted.mentions(own)) and own.numbers & wanted.numbers:
        return None if set(wanted.words) & set(SUFFIXES) == set(own.words) & set(SUFFIXES) else False
    if not variants and own and own.numbers and "/" not in (card.name or ""):
        is_named_so = wanted.mentions(own) or set(models.mentioned(own)) & set(meant)
        return bool(is_named_so) and wanted.allows(own.form) and bool(fitting or not meant)
    by_id = (model for model in models.with_id(card.pci_id) if all(trait.fits(model) for trait in traits))
    if not (possible := {model.title for model in variants or by_id}):
        return False if meant and card.pci_id else None
    agreeing = possible & {model.title for model in fitting}
    return None if agreeing and agreeing != possible else bool(agreeing)


def _has_the_memory(card: Device, sizes_bytes: Sequence[float], wanted: Name) -> bool | None:
    own = identity.own_name(card)
    if not wanted.memory_gib or (own and own.memory_gib == wanted.memory_gib):
        return True  # a GH200 has its CPU's memory in its name
    low, high = (share * GIB * wanted.memory_gib for share in MEMORY_SHARES)
    answers = {low <= size_bytes <= high for size_bytes in sizes_bytes}
    return answers.pop() if len(answers) == 1 else None


def judge_count(text: str, checked: int) -> list[Finding]:
    """Only at its start is `8x` a count. Later it is a cooler's fans, as in `Ventus 3X`."""
    if (wanted := re.match(r"([0-9]{1,2}) ?[x×]", text, re.IGNORECASE)) and int(wanted[1]) > checked:
        summary = f"{wanted[1]} cards were expected, and the check covered {checked}."
        return [Finding(CODE, "warn", summary, int(wanted[1]), checked)]
    return []


def judge(evidence: Evidence, variants: Sequence[Model], text: str) -> Iterator[Remark]:
    card, wanted, traits = evidence.card, Name.of(text), identity.traits_of(evidence)
    sizes_bytes = [trait.measured for trait in traits if trait.name == "memory"] or [
        GIB * m.memory_gib for m in variants
    ]
    answers = _is_the_model(card, traits, variants, wanted), _has_the_memory(card, sizes_bytes, wanted)
    severity: Severity | None = "reject" if False in answers else "warn" if None in answers else None
    found = identity.titles(variants) if variants else card.name or card.id
    facts = [f"{in_words(trait.measured, trait.unit)}{trait.noun}" for trait in traits[:2]]
    if not facts and answers[1] is False:
        facts = [f"{in_words(sizes_bytes[0], 'B')} of memory"]
    shown = f"It shows as {found}{f', with {listed(facts)}' if facts else ''}."
    yield (figure := Figure("model", text, found, "", severity))
    if severity == "warn":
        yield Finding(
            CODE, "warn", f"gputui cannot tell whether it is the {text}. {shown}", text, found, leaves_doubt=True
        )
    elif severity:
        yield figure.as_finding(CODE, f"It is not the {text} that was expected. {shown}")
