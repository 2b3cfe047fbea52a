"""Chooses the cards for a program, and works out how to hide the other cards from that program."""

import os
from collections.abc import Callable, Sequence
from itertools import chain

from gputui.base.errors import GputuiError
from gputui.base.records import Frozen, field, replace
from gputui.base.text import join_and
from gputui.masking import masks
from gputui.model import judgement, selector
from gputui.model.availability import UNUSABLE_STATES, availability_of, describe_reservation, describe_use
from gputui.model.device import Device
from gputui.model.snapshot import Snapshot
from gputui.monitor.local import Monitor
from gputui.runtimes import cuda, environment, level_zero, rocm, rusticl, vulkan
from gputui.runtimes.counting import NO_INDEX, MaskRequest, Naming
from gputui.runtimes.environment import Env
from gputui.runtimes.variables import hiding_variables, variables, visible_parts
from gputui.sources import kfd, pci, sysfs
from gputui.sources.opencl import icd
from gputui.store import claims
from gputui.store.config import Settings
from gputui.system import SYSTEM

# How long to wait for a busy card's load to die down, and how often to look meanwhile.
SETTLING_S, SETTLING_STEP_S = 1.5, 0.15
FORCE_HINT = " (--force overrides that)"


class Choice(Frozen):
    """The cards that were chosen for a program, together with all of the machine's devices."""

    cards: list[Device]
    devices: Sequence[Device]
    named: set[str] = field(default_factory=set)  # the ids of cards that the user named singly, not through a group
    remarks: list[str] = field(default_factory=list)  # messages that say which cards were left out, and why
    faulty: Sequence[Device] = ()  # the cards that were left out for their health
    naming: Naming = "uuid"
    probe_s: float = Settings().probe_s
    _views: dict[object, vulkan.VulkanView] = field(default_factory=dict)

    def fenced(self, *, isolate: bool = False) -> list[Device]:
        """Return the cards and partitions whose device nodes must be hidden from the program.

        These are the unchosen cards that are hard-masked. With `isolate`, they are all unchosen cards and partitions.
        """
        chosen = {card.id for card in self.cards}
        others = [d for d in self.devices if d.is_maskable and d.id not in chosen and (isolate or d.hard_masked)]
        return others + [
            Device(id=part.uuid, vendor=card.vendor, nodes=(part.render_node,))
            for card in self.cards
            for part in card.partitions
            if isolate and part.render_node and part not in card.parts
        ]

    def one_by_one(self) -> list["Choice"]:
        """Return a copy of this Choice for each of its cards, or for each partition of a partitioned card."""
        singles = ([replace(card, chosen_parts=(part.uuid,)) for part in card.parts] or [card] for card in self.cards)
        return [replace(self, cards=[single]) for single in chain.from_iterable(singles)]

    def without_faulty(self, *, even_named: bool = False) -> "Choice":
        """Return a copy without the cards that are in bad health. Raise GputuiError if that leaves no card.

        Cards that the user named are kept, unless `even_named` is set.
        """
        faulty = [card for card in self.cards if card.health == "bad" and (even_named or card.id not in self.named)]
        remarks = [f"left out {card.title}, which is in bad health: {card.problems[0].detail}" for card in faulty]
        if faulty and len(faulty) == len(self.cards):
            hint = "`gputui doctor` says what to do. To use such a card anyway, name it with -g"
            raise GputuiError("\n  ".join(["no card can be used:", *self.remarks, *remarks, hint]))
        cards = [card for card in self.cards if card not in faulty]
        return replace(self, cards=cards, remarks=self.remarks + remarks, faulty=faulty)

    def require_a_card(self) -> None:
        """Raise GputuiError if the machine has GPUs but none was chosen, unless the user asked for the CPU."""
        if not self.cards and "cpu" not in self.named and any(device.is_card for device in self.devices):
            hint = "to run without a GPU, use -g cpu"
            raise GputuiError("\n  ".join(["no GPU is left for the program:", *self.remarks, hint]))

    def warnings(self) -> list[str]:
        """Return warnings about chosen cards that are in bad health, may have failed before, or lack ROCm."""
        found = []
        for card in self.cards:
            if card.health == "bad":
                found.append(f"warning: {card.title} is in bad health: {card.problems[0].detail}")
            elif problem := card.has("past-unknown"):
                found.append(f"warning: {card.title} may have failed before: {problem.detail}")
        without_rocm = rocm.cards_without_rocm(self.cards)
        return found + [
            f"warning: ROCm programs will not find {c.title}, which AMD's compute driver (KFD) does not list"
            for c in without_rocm
        ]

    def held_card_warnings(self) -> list[str]:
        """Return a warning for each chosen card that another job or stress test has locked for its own use."""
        return [
            f"warning: {card.title} {describe_use(card)}"
            for card in self.cards
            if card.availability == "held" and not any(map(claims.is_own, card.claims))
        ]

    def _mask_request(self, env: Env, absent: Sequence[Device]) -> MaskRequest:
        inherited = environment.inherited(env)
        stale = {name for name in environment.MANAGED_VARIABLES if env.get(name) != inherited.get(name)}
        return MaskRequest(self.cards, self.devices, {card.id for card in absent}, inherited, self.naming, stale)

    def with_naming(self, naming: Naming | None, env: Env, absent: Sequence[Device] = ()) -> "Choice":
        """Return a copy that identifies its cards by index or by UUID in variables such as CUDA_VISIBLE_DEVICES.

        Raise GputuiError if `naming` is "index" and indices are unreliable. If `naming` is None, use indices when they
        are reliable, because DeepSpeed and older vLLM accept nothing else, and otherwise use UUIDs.
        """
        reason = cuda.why_indices_are_unreliable(self._mask_request(env, absent)) if naming != "uuid" else None
        if reason and naming and any(card.driver == "nvidia" for card in self.cards):
            raise GputuiError(f"device indices may select the wrong cards, since {reason}; use --numbering uuid")
        return replace(self, naming=naming or ("uuid" if reason else "index"))

    def vulkan_view(self, env: Env, absent: Sequence[Device] = ()) -> vulkan.VulkanView:
        key = (tuple(card.id for card in self.cards), tuple(card.id for card in absent))
        if key not in self._views:
            self._views[key] = vulkan.view(self._mask_request(env, absent), self.probe_s)
        return self._views[key]

    def vulkan_warnings(self, env: Env, absent: Sequence[Device] = ()) -> list[str]:
        """Return a warning if a Vulkan program may still reach a masked card.

        Cards that are merely unchosen are not mentioned, because that would warn at every launch.
        """
        masked = [card.title for card in self.vulkan_view(env, absent).reachable if card.mask]
        hint = "--isolate or a hard mask prevents that"
        return [f"warning: a Vulkan program may still reach {join_and(masked)}; {hint}"] if masked else []

    def variables(self, env: Env, absent: Sequence[Device] = ()) -> dict[str, str]:
        if not SYSTEM.has_mask_variables:
            return {}
        return variables(self._mask_request(env, absent)) | self.vulkan_view(env, absent).variables


def choose(
    snapshot: Snapshot,
    text: str | None,
    env: Env,
    *,
    force: bool = False,
    will_wait: bool = False,
    for_program: bool = False,
    mask_hint: str = FORCE_HINT,
) -> Choice:
    """Return the usable cards that `text`, the value of `-g`, selects.

    An unusable card is left out if it is part of a group such as `all`, and raises GputuiError if it was named.
    With `force`, a named card's reservation and the user's own mask are ignored.

    `will_wait` keeps cards that are reserved or are not answering just now, for a caller that will wait. `for_program`
    accepts `cpu` even if no OpenCL driver lists the CPU as a device.
    """
    if problem := next(filter(None, (device.has("masks-unknown") for device in snapshot.devices)), None):
        raise GputuiError(f"cannot tell which cards are masked: {problem.detail}")
    if text is None and not snapshot.cards:
        return Choice([], snapshot.devices)
    try:
        selection = selector.select("all" if text is None else text, snapshot.devices, parts=True)
    except selector.NoMatchError:
        if for_program and text and selector.items(text) == ["cpu"]:
            return Choice([], snapshot.devices, named={"cpu"})
        raise
    hidden = hiding_variables(snapshot.devices, environment.inherited(env))
    cards, left_out = [], dict[str, list[Device]]()
    for device in selection.devices:
        named = device.id in selection.named
        device = judgement.withheld_by(device, hidden.get(device.id))
        if device.reservation and ((named and force) or device.reservation.user == SYSTEM.user_name()):
            device = judgement.without_reservation(device)
        if device.mask and named and force and device.mask.scope == "user":
            device = replace(device, availability=availability_of(replace(device, mask=None), device.claims))
        hint = mask_hint if named else ""
        obstacle = _obstacle(device, hint, takes_stale=will_wait or (named and force), takes_reserved=will_wait)
        narrowed = with_visible_parts(device, snapshot.devices, environment.inherited(env))
        if not obstacle and device.chosen_parts and narrowed is None:
            obstacle = "cannot offer that partition: it is hidden, withheld or given to a virtual machine"
        if not obstacle:
            cards.append(narrowed or device)
        elif named:
            raise GputuiError(f"{device.title} {obstacle}")
        else:
            left_out.setdefault(obstacle, []).append(device)
    remarks = [
        f"left out {group[0].title}, which {why}"
        if len(group) == 1
        else f"left out {join_and(str(device.index) for device in group)}, each of which {why}"
        for why, group in left_out.items()
    ]
    if not cards and text is not None:
        raise GputuiError("\n  ".join([f"no card that matches {text!r} can be used:", *remarks]))
    return Choice(cards, snapshot.devices, selection.named, remarks)


def with_visible_parts(card: Device, devices: Sequence[Device], env: Env) -> Device | None:
    """Return the card with only the partitions that `env` leaves visible.

    Return None if `env` hides all of its partitions, or one that the user named.
    """
    if not card.parts or len(visible := visible_parts(card, devices, env)) == len(card.parts):
        return card
    return replace(card, chosen_parts=visible) if visible and not card.chosen_parts else None


def _obstacle(device: Device, mask_hint: str, *, takes_stale: bool, takes_reserved: bool) -> str | None:
    """Return why the device cannot be chosen, as a phrase to follow its name, or None if it can be chosen.

    NVIDIA's compute mode is ignored: it does not block graphics programs, and a stress test reports the mode itself.
    """
    if device.availability == "masked" and device.mask:
        return f"is {masks.describe(device.mask)}{mask_hint if device.mask.scope == 'user' else ''}"
    if device.withheld_by:
        return f"is withheld from this {device.withheld_by}"
    if device.availability == "withheld":
        return f"is hidden by the inherited {device.hidden_by}, which gputui does not override"
    if device.reservation and not takes_reserved:
        return f"is {describe_reservation(device.reservation)}{FORCE_HINT if mask_hint == FORCE_HINT else ''}"
    if device.availability != "unusable":
        return None
    if device.kind == "console":
        return "is a display chip that runs no programs"
    if device.state in UNUSABLE_STATES and not (takes_stale and device.state == "stale"):
        return f"is unusable ({device.problem})"
    if empty := device.has("no-instances"):
        return f"is unusable: {empty.detail}"
    if not device.accessible:
        return "is unusable: its device node is missing or you may not open it; `gputui doctor` has the fix"
    return None


def needs_opencl(devices: Sequence[Device], text: str | None) -> bool:
    """Return whether the `-g` value `text` may select a device, such as the CPU, that only OpenCL can discover."""
    if not SYSTEM.has_device_files or not sysfs.entries(pci.devices_folder()) or os.path.exists("/dev/dxg"):
        return True
    try:
        selector.select(text or "all", devices, parts=True)
    except selector.NoMatchError:
        return text is not None and (not any(device.is_card for device in devices) or _may_mean_cpu(text, devices))
    return False


def drivers_to_probe(devices: Sequence[Device], text: str | None, env: Env) -> Callable[[icd.Driver], bool] | None:
    """Return a predicate for the OpenCL drivers to query before launching a program, or None if none is needed.

    A driver is queried only if `text` may select its devices, or if nothing else shows how it numbers the cards.
    """
    cards = [device for device in devices if device.is_card]
    if needs_opencl(devices, text):
        return lambda _: True
    env = environment.inherited(env)
    amd = {card.id for card in cards if card.vendor == "amd" and card.state in ("ok", "asleep")}
    outside_kfd = bool(amd and amd - {node.address for node in kfd.nodes()})
    by_speed = env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and env.get("CUDA_VISIBLE_DEVICES", "")[:1].isdecimal()
    has_mixed_models = len({card.pci_id for card in cards if card.driver == "nvidia"}) > 1
    has_mesa_card = any(card.driver in names for card in cards for names in rusticl.GALLIUM_DRIVERS.values())

    intel = [card for card in cards if card.driver in ("i915", "xe")]

    def wanted(driver: icd.Driver) -> bool:
        if driver.vendors == ("intel",):
            return len(intel) > 1 and any(map(level_zero.is_integrated, intel))
        if driver.is_rusticl:
            return has_mesa_card and "RUSTICL_ENABLE" not in env
        if driver.vendors == ("amd",):
            return outside_kfd or (bool(amd) and "orca" in driver.name)
        return driver.vendors == ("nvidia",) and by_speed and has_mixed_models

    return wanted if any(map(wanted, icd.installed(env))) else None


def _may_mean_cpu(text: str, devices: Sequence[Device]) -> bool:
    from gputui.store import card_files

    cpu = Device(index=len(devices), id="cpu", kind="cpu")
    try:
        selector.select(
            text, [*devices, replace(cpu, label=card_files.labels().by_device([cpu]).get("cpu"))], parts=True
        )
    except selector.NoMatchError:
        return False
    return True


def snapshot_for_choice(monitor: Monitor, text: str | None, env: Env) -> Snapshot:
    """Return a snapshot to choose cards from, after querying any OpenCL drivers needed to find or number them."""
    snapshot = monitor.wait_for_readings()
    if wanted := drivers_to_probe(snapshot.devices, text, env):
        monitor.want_opencl(wanted)
        snapshot = monitor.wait_for_readings()
    return snapshot


def choose_now(settings: Settings, text: str | None, env: Env, *, force: bool = False) -> Choice:
    with Monitor(settings) as monitor:
        choice = choose(
            snapshot_for_choice(monitor, text, env), text, env, force=force, for_program=True
        ).without_faulty()
    choice.require_a_card()
    return replace(choice, probe_s=settings.probe_s)


def shell_variables(choice: Choice, env: Env, *, keeps_empty_values: bool = True) -> dict[str, str]:
    """Return the environment variables that select the chosen cards, plus GPUTUI_INHERITED with their old values.

    The old values let a later `gputui env` in the same shell select cards that this one hid.
    """
    found = choice.variables(env)
    if not keeps_empty_values:  # in this shell an empty value unsets the variable, which would hide nothing
        found |= {name: NO_INDEX for name in (*environment.MASK_VARIABLES, vulkan.GGML) if found.get(name) == ""}
    return found | {environment.MARKER: environment.marker(found, environment.inherited(env))} if found else {}
