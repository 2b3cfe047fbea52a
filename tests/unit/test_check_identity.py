"""Whether a card is what it is said to be, from figures as drivers give them."""

import pytest
from support import card

from gputui.base.errors import GputuiError
from gputui.base.units import GIB, MIB
from gputui.check import expectation, judgement, models
from gputui.check.evidence import Evidence
from gputui.check.names import Name
from gputui.model.hardware import Make
from gputui.store.config import Settings
from gputui.stress.record import CardRun

VENDORS = {"10de": "nvidia", "1002": "amd", "8086": "intel"}
RTX_4090 = ("NVIDIA GeForce RTX 4090", "10de:2684", 16384, 24564, 384)
H200 = ("NVIDIA H200", "10de:2335", 16896, 143771, 6016)
H100 = ("NVIDIA H100 80GB HBM3", "10de:2330", 16896, 81559, 5120)
RTX_3060 = ("NVIDIA GeForce RTX 3060", "10de:2504", 3584, 12288, 192)
GH200 = ("NVIDIA GH200 480GB", "10de:2342", 16896, 97871, 6144)
NAMELESS_XTX = ("AMD Radeon Graphics", "1002:744c", 6144, 24560, None)


def judged(name, pci_id, cores=None, memory_mib=None, bus_bits=None, *, expect=None, units=None, **make):
    facts = {"name": name, "pci_id": pci_id, "vendor": VENDORS[pci_id[:4]], "make": Make(cores, bus_bits, **make)}
    one = card(memory_total_bytes=memory_mib and memory_mib * MIB, **facts)
    platform = "NVIDIA CUDA" if one.vendor == "nvidia" else "AMD"
    records = [CardRun(one.id, 0, verdict="pass", platform=platform, compute_units=units)] if units else []
    (result,) = judgement.judge(
        [Evidence(one, one, records=records)], [], expect and expectation.parse(expect), Settings()
    )
    return result


def reasons(result):
    return [(f.code, f.expected, f.measured) for f in result.findings if f.severity == "reject"]


def test_the_table_has_enough_models_of_each_maker():
    names = {(model.vendor, model.name) for model in models.table()}
    assert len(names) >= 150 and {vendor for vendor, _ in names} == set(VENDORS.values())


def test_every_row_accepts_its_own_figures_and_its_own_name():
    for model in models.table():
        figures = model.cores, model.memory_gib * 1024, model.bus_bits
        for pci_id in model.pci_ids:
            result = judged(model.title, pci_id, *figures, expect=f"{model.title} {model.memory_gib}GB")
            assert (result.verdict, result.findings) == ("accept", []), model


@pytest.mark.parametrize(
    ("facts", "model"),
    [
        (H200, "H200 SXM"),
        (H100, "H100 SXM"),
        (("NVIDIA A100-SXM4-80GB", "10de:20b2", 6912, 81920, 5120), "A100 SXM"),
        (("Tesla V100-PCIE-16GB", "10de:1db4", 5120, 16384, 4096), "V100 PCIe"),
        (("NVIDIA L4", "10de:27b8", 7424, 23034, 192), "L4"),  # ECC takes a sixteenth
        (("NVIDIA GeForce GTX 1060 3GB", "10de:1c02", 1152, 3072, 192), "GTX 1060"),
        (("NVIDIA GeForce RTX 3080", "10de:220a", 8960, 12288, 384), "RTX 3080"),
        (("NVIDIA RTX 6000 Ada Generation", "10de:26b1", 18176, 49140, 384), "RTX 6000 Ada"),
        (("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "10de:2bb4"), "RTX PRO 6000 Max-Q"),
        (("Radeon RX 580 Series", "1002:67df", 2304, 4096, 256), "RX 580"),
        (("Intel(R) Arc(TM) A770 Graphics", "8086:56a0", None, 16288), "A770"),
        (NAMELESS_XTX, "RX 7900 XTX"),
    ],
)
def test_a_true_card_is_found_in_the_table(facts, model):
    result = judged(*facts)
    assert (result.verdict, result.model, result.findings) == ("accept", model, [])


@pytest.mark.parametrize(
    "facts",
    [
        GH200,
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "10de:2757", 9728, 16376, 256),
        ("NVIDIA GeForce GTX 1070", "10de:1be1", 2048, 8192, 256),  # a laptop's, under the same name
        ("NVIDIA GeForce RTX 9090", "10de:7777", 99, 512, 32),
        ("AMD Radeon RX 7900M", "1002:744c", 4608, 16368, 256),  # shares its id with cards that are in it
        ("AMD Radeon RX 6300M", "1002:743f", 768, 2032, 32),
    ],
)
def test_a_card_that_is_not_in_the_table_is_not_blamed(facts):
    result = judged(*facts)
    assert (result.verdict, result.model) == ("accept", None)


def test_a_virtual_machines_slice_is_no_cut_down_card():
    assert judged("NVIDIA A10-4Q", "10de:2236", 9216, 4096, 384, is_slice=True).verdict == "accept"


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        (("NVIDIA GeForce RTX 4090", "10de:1b81", 1920, 8192, 256), ("10de:2684", "10de:1b81")),
        (("NVIDIA H20", "10de:1b81", 1920, 8192, 256), (None, "10de:1b81")),
        (("RTX 4090 OC Edition", "10de:1b81"), ("10de:2684", "10de:1b81")),
        (("NVIDIA GeForce RTX 4090", "1002:6611"), ("10de:2684", "1002:6611")),
        (("NVIDIA GeForce RTX 4090", "10de:0dc4", None, 1024), (24 * GIB, GIB)),  # an id that is not in the table
        (("NVIDIA GeForce RTX 4090", "10de:2684", 14592, 24564, 384), (16384, 14592)),
        (("NVIDIA GeForce RTX 4090", "10de:2684", 16384, 22516, 352), (384, 352)),
        (("NVIDIA GeForce RTX 4090", "10de:2684", 16384, 49152, 384), (24 * GIB, 48 * GIB)),
        (("NVIDIA GeForce GTX 1060 6GB", "10de:1c02", 1152, 3072, 192), ("10de:1c03", "10de:1c02")),
        (("AMD Radeon RX 580 Series", "1002:67df", 2048, 8192, 256), (2304, 2048)),  # a 570 with another BIOS
    ],
)
def test_a_forged_or_cut_down_card_is_rejected(facts, reason):
    assert reasons(judged(*facts)) == [("identity", *reason)]


def test_opencls_units_stand_in_for_cores():
    xtx = ("AMD Radeon RX 7900 XTX", "1002:744c")
    assert [reasons(judged(*xtx, units=units)) for units in (96, 48, 42)] == [[], [], [("identity", 96, 42)]]
    assert reasons(judged(*GH200, units=114)) == [("identity", None, 16896)]


@pytest.mark.parametrize(
    "typed",
    ["RTX 4090", "rtx4090", " 4090 ", "GeForce RTX™ 4090 24GB", "ASUS TUF RTX 4090 OC 24G", "RTX_4090", "rtx\xa04090"],
)
def test_a_model_as_people_type_it(typed):
    assert judged(*RTX_4090, expect=typed).verdict == "accept"
    assert [code for code, *_ in reasons(judged(*H200, expect=typed))] == ["identity"]


@pytest.mark.parametrize(
    ("facts", "typed", "verdict"),
    [
        (H100, "H100", "accept"),
        (H100, "h100-sxm5-80gb", "accept"),
        (H100, "H100 PCIe", "reject"),
        (H100, "H200", "reject"),
        *((H100, typed, "accept") for typed in ("8x H100", "8xH100", "H100 x8", "gpu_8x_h100_sxm5", "HGX H100 8-GPU")),
        *((RTX_4090, typed, "accept") for typed in ("MSI Gaming X RTX 4090", "Inno3D RTX 4090 X3", "8x4090")),
        *((RTX_4090, typed, "accept") for typed in ("TUF-RTX4090-O24G", "RTX4090 24GB显卡", "GV-N4090GAMING OC-24GD")),
        (("AMD Instinct MI300X OAM", "1002:74a1", 19456, 196288), "MI300X", "accept"),
        (("AMD INSTINCT MI250 (MCM) OAM AC MBA", "1002:740c", 6656, 65520), "MI250", "accept"),
        (("NVIDIA GeForce RTX 4070 Ti SUPER", "10de:2705"), "4070tisuper", "accept"),
        (("NVIDIA RTX PRO 6000 Blackwell Server Edition", "10de:2bb5"), "RTX 6000 Pro", "accept"),
        (("Intel(R) Arc(TM) A770 Graphics", "8086:56a0"), "A770 16GB", "inconclusive"),
        (H200, "NVIDIA H200 141GB", "accept"),
        (H200, "GH200", "reject"),
        (H200, "B300", "reject"),
        (RTX_4090, "RTX 4090 D", "reject"),
        (RTX_4090, "RTX 4090 Ti", "reject"),
        (RTX_4090, "RTX 4090 48GB", "reject"),
        (RTX_4090, "RTX 4090 PCIe 4.0", "accept"),
        (RTX_3060, "3060 12 GB", "accept"),
        (RTX_3060, "3060 8gb", "reject"),
        (RTX_3060, "3060ti", "reject"),
        (GH200, "GH200", "accept"),
        (GH200, "GH200 480GB", "accept"),
        (GH200, "H200", "reject"),
        (NAMELESS_XTX, "7900xtx", "accept"),
        (NAMELESS_XTX, "7900 XT", "reject"),
        (NAMELESS_XTX[:2], "7900 XTX", "inconclusive"),
        (("NVIDIA GeForce RTX 4090 Laptop GPU", "10de:2757", 9728, 16376, 256), "RTX 4090", "reject"),
        (("NVIDIA GeForce RTX 4090 Laptop GPU", "10de:2757", 9728, 16376, 256), "4090 laptop", "accept"),
    ],
)
def test_what_was_expected(facts, typed, verdict):
    assert judged(*facts, expect=typed).verdict == verdict


@pytest.mark.parametrize(
    ("typed", "complaint"), [("", "names no model"), ("nvidia", "names no"), ("4" * 999, "at most")]
)
def test_an_expectation_that_names_nothing_is_refused(typed, complaint):
    with pytest.raises(GputuiError, match=complaint):
        expectation.parse(typed)


def test_the_longest_name_in_a_title_is_meant():
    assert {model.name for model in models.mentioned(Name.of("PNY RTX 6000 Ada"))} == {"RTX 6000 Ada"}


@pytest.mark.parametrize(("typed", "warnings"), [("2x 4090", 0), ("4 × RTX 4090", 1), ("MSI RTX 4090 Ventus 3X", 0)])
def test_fewer_cards_than_were_expected_warn(typed, warnings):
    assert len(expectation.judge_count(typed, 2)) == warnings
