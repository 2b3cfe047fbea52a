"""Identifies a card by its PCI id, cores, memory and bus, and finds forged cards.

Board makers name cards freely, so a name only breaks ties. A card's name is suspect only if it is another model's name.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputui.base.text import join_and
from gputui.check import models
from gputui.check.evidence import CardEvidence
from gputui.check.findings import Figure, Finding, FindingCode, Remark, Severity, Untested, format_amount
from gputui.check.models import Model, parsed, titles
from gputui.check.names import SUFFIXES, Designation, Name
from gputui.check.traits import Trait, find_trait, fitting_rows, is_size, nearest_row, traits_of
from gputui.model.device import Device

__all__ = ["CODE", "ModelMatch", "identify", "own_name", "titles"]

CODE: FindingCode = "identity"
# No version of a model, even for laptops, has less than this share of the model's cores or memory.
MIN_RELATIVE_SHARE = 0.4
NVIDIA_CORES_PER_UNIT = (32, 48, 64, 128, 192)


class ModelMatch(NamedTuple):
    variants: list[Model]  # The known GPU models that fit the card. Empty if the card is unlisted or forged.
    remarks: list[Remark]


def own_name(card: Device) -> str:
    """Return the name that the card's driver reports, or "" if the name is from the PCI catalog or a vGPU profile."""
    return "" if card.name == card.catalog_name or card.make.is_slice else card.name or ""


def identify(evidence: CardEvidence, expected: str | None = None) -> ModelMatch:
    """Return the known GPU models that fit the card, and findings about any mismatch.

    A card with more memory than its model gets no warning if `expected`, the text of `--expect`, states that size.
    """
    variants, remarks = _match(evidence.card, traits_of(evidence), Name.of(expected or "").sizes_gib)
    return ModelMatch(variants, [*_inner_contradictions(evidence), *remarks])


def _match(card: Device, traits: Sequence[Trait], stated_gib: frozenset[int]) -> ModelMatch:
    """Find the known GPU models that fit the card's PCI id, name and specifications, and report any contradiction."""
    by_id, claimed = models.with_id(card.pci_id), models.claimed_by(own_name(card))
    designation = Name.of(own_name(card)).designation
    if claimed and card.pci_id and claimed[0].vendor != card.vendor:
        return _match_forged(card, traits, claimed, by_id)
    if not by_id:
        return _match_unlisted(traits, claimed)
    has_own_id = all(model.has_own_id for model in by_id)
    if claimed:
        candidates = [model for model in claimed if model in by_id]
        if not fitting_rows(traits, candidates) and _understates(claimed, better := fitting_rows(traits, by_id)):
            note = f"It is named {card.name}, but it has the PCI id and the specifications of the {titles(better)}."
            return ModelMatch(better, [*_compare_traits(traits, better), Finding(CODE, "note", note)])
        if not candidates:
            return _match_forged(card, traits, claimed, by_id)
    elif card.vendor == "nvidia" and designation and _invents_a_model(designation, by_id):
        return _match_forged(card, traits, [], by_id)
    elif has_own_id or not designation:
        candidates = by_id
    else:  # On a shared PCI id, a different model number means a different card, even with the same specifications.
        candidates = [model for model in by_id if parsed(model.name).designation == designation]
    is_pinned_down = bool(claimed) or has_own_id
    if (variants := fitting_rows(traits, candidates)) and (is_pinned_down or traits):
        return ModelMatch(variants, [*_compare_traits(traits, variants), *_unread_traits(traits)])
    if not is_pinned_down:
        return _match_unlisted(traits, by_id)
    return _match_refitted(traits, candidates, stated_gib) or ModelMatch([], list(_compare_traits(traits, candidates)))


def _understates(claimed: Sequence[Model], proved: Sequence[Model]) -> bool:
    """Return whether the card is named as a smaller model of its own family, as when an MI250X reports "MI250".

    NVIDIA's driver derives the name from the PCI id, so this never applies to NVIDIA's cards.
    """

    def is_smaller_sibling(small: Model, large: Model) -> bool:
        designation = parsed(small.name).designation
        has_same_number = designation is not None and designation.abbreviates(parsed(large.name).designation)
        is_related = has_same_number or not set(small.pci_ids).isdisjoint(large.pci_ids)
        gains = large.cores - small.cores, large.memory_gib - small.memory_gib
        return small.vendor != "nvidia" and is_related and min(gains) >= 0 and max(gains) > 0

    return bool(proved) and all(any(is_smaller_sibling(small, large) for small in claimed) for large in proved)


def _invents_a_model(designation: Designation, by_id: Sequence[Model]) -> bool:
    """Return whether a name has a model number, or a suffix such as Ti, that no model with its PCI id has."""
    words = {designation.number, *(suffix for suffix in designation.suffixes if suffix in SUFFIXES)}
    return not any(words <= set(parsed(model.name).words) for model in by_id)


def _match_forged(
    card: Device, traits: Sequence[Trait], claimed: Sequence[Model], by_id: Sequence[Model]
) -> ModelMatch:
    """Reject a card whose name contradicts its PCI id."""
    owner = f"the {titles(by_id)}" if by_id else "another maker"
    summary = f"It is named {card.name}, but its PCI id, {card.pci_id}, belongs to {owner}."
    figure = Figure("PCI id", claimed[0].pci_ids[0] if claimed else None, card.pci_id, "", "reject")
    figures = [remark for remark in _compare_traits(traits, claimed or by_id) if isinstance(remark, Figure)]
    return ModelMatch([], [figure, figure.as_finding(CODE, summary), *figures])


def _match_unlisted(traits: Sequence[Trait], relatives: Sequence[Model]) -> ModelMatch:
    """Judge a card that models.csv does not list. `relatives` has the known models with the same name or PCI id."""
    if relatives and any(all(trait.share(model) < MIN_RELATIVE_SHARE for model in relatives) for trait in traits):
        return ModelMatch([], list(_compare_traits(traits, [m for m in relatives if m.has_firm_figures] or relatives)))
    figures = (Figure(trait.name, None, trait.measured, trait.unit) for trait in traits)
    note = Finding(
        CODE, "note", "It matches no model that gputui knows, so it is judged by the specifications that it reports."
    )
    return ModelMatch([], [*figures, note])


def _match_refitted(
    traits: Sequence[Trait], candidates: Sequence[Model], stated_gib: frozenset[int]
) -> ModelMatch | None:
    """Identify a card that matches a known model except that it has extra memory. Return None for any other card."""
    memory = find_trait(traits, "memory")
    others = [trait for trait in traits if trait is not memory]
    variants = fitting_rows(others, candidates)
    if not (memory and variants and all(memory.share(model) > memory.shares[1] for model in candidates)):
        return None
    model = nearest_row(traits, variants)
    is_stated = any(is_size(memory.measured, size_gib) for size_gib in stated_gib)
    figure = Figure(memory.name, memory.expected(model), memory.measured, memory.unit, None if is_stated else "warn")
    summary = f"{_describe_difference(memory, model)} Its memory seems to have been upgraded"
    summary += ", which --expect allows for." if is_stated else ". If you ordered that, give the size in --expect."
    return ModelMatch(
        variants,
        [*_compare_traits(others, variants), figure, figure.as_finding(CODE, summary), *_unread_traits(traits)],
    )


def _compare_traits(traits: Sequence[Trait], rows: Sequence[Model]) -> Iterator[Remark]:
    """Yield the card's cores, memory and bus width beside the closest model's, with a finding for each mismatch."""
    model = nearest_row(traits, rows)
    for trait in traits:
        if trait.fits(model):
            yield Figure(trait.name, trait.expected(model), trait.measured, trait.unit)
            continue
        severity: Severity = "reject" if trait.is_reliable and model.has_firm_figures else "warn"
        yield (figure := Figure(trait.name, trait.expected(model), trait.measured, trait.unit, severity))
        caveat = " That is the closest of the models that it could be." if titles(rows) != titles([model]) else ""
        caveat += " The expected value is only an estimate." if model.is_estimate else ""
        yield figure.as_finding(CODE, _describe_difference(trait, model) + caveat)


def _describe_difference(trait: Trait, model: Model) -> str:
    own, expected = (format_amount(amount, trait.unit) for amount in (trait.measured, trait.expected(model)))
    return f"It has {own}{trait.noun}, and the {model.title} has {expected}."


def _unread_traits(traits: Sequence[Trait]) -> Iterator[Untested]:
    read = {"cores" if trait.name == "units" else trait.name for trait in traits}
    if missing := [name for name in ("cores", "memory", "bus width") if name not in read]:
        yield Untested(f"its {join_and(missing)}, which the driver does not report")


def _inner_contradictions(evidence: CardEvidence) -> Iterator[Finding]:
    """Yield a finding if no NVIDIA chip has the reported ratio of cores to compute units."""
    card, record = evidence.card, evidence.record
    cores, units = card.make.cores, record and record.platform == "NVIDIA CUDA" and record.compute_units
    if cores and units and cores / units not in NVIDIA_CORES_PER_UNIT:
        summary = f"Its driver reports {cores:,} cores and {units} compute units, and no chip has that combination."
        yield Finding(CODE, "reject", summary, measured=cores)
