"""A card's cores, memory size and bus width, and their comparison with the known GPU models."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.base.units import GIB
from gputui.check.evidence import CardEvidence
from gputui.check.findings import Unit
from gputui.check.models import Model

MEMORY_SHARES = 0.86, 1.07  # Of the advertised size. ECC takes up to an eighth.
BUS_SHARES = 0.97, 1.03  # An H200 reports 6,016 of its 6,144 bits, and a missing GDDR chip costs at least 6 %.


class Trait(NamedTuple):
    """One specification that a card reports, such as its memory size, and how to compare that with a known model."""

    name: str
    noun: str  # The text after the amount in a message, such as " cores".
    unit: Unit
    measured: float
    field: str  # The attribute of Model that holds the same fact.
    scale: float = 1  # This converts the attribute to the unit of `measured`.
    shares: tuple[float, float] = (1, 1)  # The lowest and the highest share of the model's value that fit.
    may_be_halved: bool = False
    is_reliable: bool = True

    def expected(self, model: Model) -> float:
        return float(self.scale * getattr(model, self.field))

    def share(self, model: Model) -> float:
        """Return the measured value as a share of the model's value."""
        share = self.measured / self.expected(model)
        return 2 * share if self.may_be_halved and share <= 0.5 else share

    def fits(self, model: Model) -> bool:
        return self.shares[0] <= self.share(model) <= self.shares[1]


def traits_of(evidence: CardEvidence) -> list[Trait]:
    card, record, found = evidence.card, evidence.record, []
    if card.make.is_slice or card.memory_shared:
        return []
    is_amd = card.vendor == "amd"
    if card.make.cores and not card.is_split:
        found.append(Trait("cores", " cores", "", card.make.cores, "cores"))
    elif record and record.compute_units and record.platform != "rusticl":
        # On RDNA, AMD's OpenCL counts pairs of units.
        found.append(Trait("units", " compute units", "", record.compute_units, "units", may_be_halved=is_amd))
    if card.memory_total_bytes and not card.opencl:  # OpenCL can report much less than the card has.
        found.append(Trait("memory", " of memory", "B", card.memory_total_bytes, "memory_gib", GIB, MEMORY_SHARES))
    if (bits := card.make.bus_bits) and not card.is_split:
        # amdgpu reports a wrong width for some chips.
        found.append(
            Trait("bus width", " of memory bus", "bit", bits, "bus_bits", 1, BUS_SHARES, is_reliable=not is_amd)
        )
    return found


def find_trait(traits: Sequence[Trait], *names: str) -> Trait | None:
    return next((trait for trait in traits if trait.name in names), None)


def fitting_rows(traits: Sequence[Trait], rows: Sequence[Model]) -> list[Model]:
    """Return the GPU models that fit the card's cores, memory and bus width. Unreliable readings only break ties."""
    allowed = [model for model in rows if all(trait.fits(model) for trait in traits if trait.is_reliable)]
    return [model for model in allowed if all(trait.fits(model) for trait in traits)] or allowed


def nearest_row(traits: Sequence[Trait], rows: Sequence[Model]) -> Model:
    return min(rows, key=lambda model: sum(abs(1 - trait.share(model)) + (not trait.fits(model)) for trait in traits))


def is_size(size_bytes: float, advertised_gib: float) -> bool:
    """Return whether a card that reports this much memory is sold with the advertised size."""
    return MEMORY_SHARES[0] * GIB * advertised_gib <= size_bytes <= MEMORY_SHARES[1] * GIB * advertised_gib
