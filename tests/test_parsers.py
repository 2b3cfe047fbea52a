"""Seeded property tests, and the forms in which people type things."""

import json
import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import card, snapshot

from gputui import codec, selector, units
from gputui.errors import GputuiError
from gputui.masking.variables import variables
from gputui.model import Device, Errors, Link, Process
from gputui.monitor.stream import parse_line
from gputui.sources import fdinfo, gpu_metrics, runtimes

CARDS = [
    card(0, uuid="GPU-aaaa1111-0000", label="Big One", display=True, driver="nvidia"),
    card(1, uuid="GPU-aaaa2222-0000", label="pair", driver="nvidia"),
    card(2, vendor="intel", label="pair", driver="i915", id="0000:0b:00.0", pci_address="0000:0b:00.0"),
    card(3, vendor="intel", driver="xe"),
    card(4, kind="console", vendor="other"),
    Device(index=5, id="cpu", kind="cpu"),
]
TEXT = st.text(st.characters(exclude_categories=["C", "Z"]), max_size=20)


def chosen(text):
    return [device.index for device in selector.select(text, CARDS).devices]


@pytest.mark.parametrize(
    ("text", "indices"),
    {
        "0": [0],
        " 1 - 3 , 0,": [1, 2, 3, 0],
        "0B:00.0": [2],
        "00000000:0B:00.0": [2],
        "gpu-AAAA1": [0],
        "aaaa2222": [1],
        "big one": [0],
        "PAIR": [1, 2],
        "Intel,cpu": [2, 3, 5],
        "headless": [1, 2, 3],
        "display": [0],
        "all": [0, 1, 2, 3],
    }.items(),
)
def test_selectors(text, indices):
    assert chosen(text) == indices


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9", "0000:0b:00.0"),
        ("amd", "no device"),
        ("GPU-aaaa", "more than one"),
        ("3-1", "backwards"),
        ("1 2", "commas"),
        (" ", "empty"),
        ("0-9999999", "no device"),
    ],
)
def test_a_bad_selector_names_its_cause(text, cause):
    with pytest.raises(GputuiError, match=cause):
        chosen(text)


@given(st.lists(st.integers(0, 5), min_size=1), st.sampled_from([",", " , ", ", "]))
def test_any_list_of_indices_selects_itself(indices, comma):
    assert chosen(comma.join(map(str, indices))) == list(dict.fromkeys(indices))


@given(st.text(max_size=30) | st.from_regex(r"[0-9a-fGPU:.,\- ]{0,20}", fullmatch=True))
def test_any_text_is_understood_or_refused(text):
    for parse in (chosen, units.parse_time_s, units.parse_size_bytes):
        try:
            assert parse(text) is not None
        except GputuiError as error:
            assert str(error)


@given(st.integers(1, 700), st.sampled_from([("", 1), ("s", 1), (" M", 60), ("h", 3600)]))
def test_times(amount, unit):
    assert units.parse_time_s(f" {amount}{unit[0]}") == amount * unit[1]


@given(st.integers(0, 10**5), st.sampled_from([("GiB", 2**30), (" mib", 2**20), ("G", 2**30), ("GB", 10**9)]))
def test_sizes(amount, unit):
    assert units.parse_size_bytes(f"{amount}{unit[0]}") == amount * unit[1]


@given(st.sets(st.integers(0, 3)), st.sampled_from([{}, {"CUDA_VISIBLE_DEVICES": "1"}, {"ZE_AFFINITY_MASK": "0"}]))
def test_variables_show_the_chosen_cards_and_never_widen(indices, inherited):
    cards = [CARDS[index] for index in indices]
    hidden = runtimes.hiding_variables(CARDS, inherited | variables(cards, CARDS, (), inherited))
    already = runtimes.hiding_variables(CARDS, inherited)
    assert {device.id for device in CARDS[:4]} - hidden.keys() == {device.id for device in cards} - already.keys()


@given(
    st.dictionaries(st.sampled_from(runtimes.GOVERNED), TEXT), st.dictionaries(st.sampled_from(runtimes.GOVERNED), TEXT)
)
def test_the_marker_gives_back_what_was_inherited(before, settings):
    assert runtimes.inherited(before | settings | {runtimes.MARKER: runtimes.marker(settings, before)}) == before


@given(st.sampled_from(sorted(gpu_metrics.LAYOUTS)), st.integers(0, 130))
def test_all_ones_in_gpu_metrics_is_never_a_reading(version, length):
    assert gpu_metrics.parse((b"\0\0" + bytes(version) + b"\xff" * 126)[:length]) == {}


@given(st.integers(1, 0xFFFE), st.binary(min_size=114, max_size=114))
def test_gpu_metrics_reads_its_own_field(temperature_c, rest):
    assert gpu_metrics.parse(struct.pack("<HBBH", 120, 1, 3, temperature_c) + rest)["temperature_c"] == temperature_c


@given(st.integers(0, 10**9), st.integers(0, 10**15), st.lists(st.text(max_size=30)))
def test_fdinfo_among_any_other_lines(kib, busy_ns, noise):
    lines = [*noise, "drm-client-id:\t7", f"drm-memory-vram:\t{kib} KiB", f"drm-engine-gfx:\t{busy_ns} ns"]
    client = fdinfo.parse("\n".join(lines))
    assert (client.memory_bytes, client.busy) == (1024 * kib, {"gfx": busy_ns})


def test_two_descriptors_of_one_client_count_once(tmp_path, monkeypatch):
    for folder in ("fd", "fdinfo"):
        (tmp_path / "42" / folder).mkdir(parents=True)
    for fd, client in (("3", 7), ("4", 7), ("5", 8)):
        os.symlink("/dev/dri/renderD128", tmp_path / "42/fd" / fd)
        (tmp_path / "42/fdinfo" / fd).write_text(f"drm-client-id:\t{client}\ndrm-memory-vram:\t2 MiB\n")
    monkeypatch.setattr(fdinfo, "PROC", str(tmp_path))
    (process,) = fdinfo.Clients("0000:01:00.0", ["/dev/dri/renderD128"], fdinfo.OpenNodes()).processes()
    assert process["memory_bytes"] == 4 << 20


NUMBER = st.none() | st.integers(0, 2**60)


@given(
    st.builds(
        card,
        name=TEXT,
        temperature_c=st.none() | st.floats(-50, 200),
        memory_used_bytes=NUMBER,
        throttle=st.tuples(TEXT),
        link=st.builds(Link, NUMBER, NUMBER),
        errors=st.builds(Errors, NUMBER),
        processes=st.tuples(st.builds(Process, st.integers(1, 10**6), TEXT)),
    )
)
def test_a_snapshot_survives_its_json(device):
    assert parse_line(codec.to_line(snapshot(device)).encode()) == snapshot(device)


@given(
    st.sampled_from(sorted(codec.encode(card()))),
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=4,
    ),
)
def test_whatever_a_host_sends_is_refused_or_can_be_drawn(key, value):
    from gputui.view import table

    document = codec.encode(snapshot(card(temperature_c=50, memory_total_bytes=1, memory_used_bytes=1, power_w=1)))
    document["devices"][0][key] = value
    try:
        received = parse_line(json.dumps(document).encode())
    except ValueError:
        return
    assert all(text.isprintable() for line in table.plain(received.devices, 120) for text, _ in line)
