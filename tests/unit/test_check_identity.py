"""Tests of how a check identifies a card and judges --expect, with figures as drivers report them."""

import pytest
from support import card

from gputui.base.errors import GputuiError
from gputui.base.units import GIB, MIB
from gputui.check import expectation, identity, judgement, models
from gputui.check.evidence import CardEvidence
from gputui.check.expected_model import ExpectedModel
from gputui.check.findings import Finding, verdict_of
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
        [CardEvidence(one, one, records=records)], [], expect and expectation.parse(expect), Settings()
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
        (GH200, "GH200"),
        (("NVIDIA GeForce GTX 1070", "10de:1be1", 2048, 8192, 256), "GTX 1070 Laptop"),
        (("NVIDIA GeForce RTX 2080 with Max-Q Design", "10de:1e90", 2944, 8192, 256), "RTX 2080 Laptop"),
        (("NVIDIA PG509-210", "10de:20b2", 6912, 81920, 5120), "A100 SXM"),
        (("AMD Instinct MI325 OAM", "1002:74a5", 19456, 262128, 8192), "MI325X"),
        (("AMD Instinct MI250X / MI250", "1002:740c", 6656, 65520, 4096), "MI250"),
        (("AMD Instinct MI60 / MI50", "1002:66a1", 3840, 16368, 4096), "MI50"),  # A Pro VII has the same figures.
        (("AMD Radeon RX 7700S", "1002:7480", 2048, 8176, 128), "RX 7700S"),  # An RX 7600 has the same figures.
    ],
)
def test_a_genuine_card_is_found_in_the_table(facts, model):
    result = judged(*facts)
    assert (result.verdict, result.model, result.findings) == ("accept", model, [])


@pytest.mark.parametrize(
    "facts",
    [
        ("NVIDIA RTX PRO 5000 Blackwell Generation Laptop GPU", "10de:2c38", 10496, 24463, 256),
        ("NVIDIA RTX A2000 Embedded GPU", "10de:25fa", 2560, 4096, 128),
        ("Quadro T1000", "10de:1fb9", 768, 4096, 128),  # A laptop chip with the name of a listed card.
        ("Quadro K4000", "10de:11fa", 768, 3072, 192),
        ("Intel(R) Arc(TM) Pro A40 Graphics", "8086:56b1", None, 6088),  # NVIDIA has an A40 too.
        ("NVIDIA GeForce RTX 9090", "10de:7777", 99, 512, 32),
        ("AMD Radeon RX 7700", "1002:747e", 2560, 16368, 256),  # It shares its id with listed cards.
        ("AMD Radeon RX 5500M", "1002:7340", 1408, 4080, 128),  # It also has a listed card's figures.
        ("AMD Radeon RX 6300M", "1002:743f", 768, 2032, 32),
    ],
)
def test_a_card_that_is_not_in_the_table_is_not_blamed(facts):
    result = judged(*facts)
    assert (result.verdict, result.model) == ("accept", None)


def test_a_vgpu_slice_is_not_rejected_as_a_cut_down_card():
    assert judged("NVIDIA A10-4Q", "10de:2236", 9216, 4096, 384, is_slice=True).verdict == "accept"


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        (("NVIDIA GeForce RTX 4090", "10de:1b81", 1920, 8192, 256), ("10de:2684", "10de:1b81")),
        (("NVIDIA H20", "10de:1b81", 1920, 8192, 256), ("10de:2329", "10de:1b81")),
        (("NVIDIA GeForce RTX 9090", "10de:1b81", 1920, 8192, 256), (None, "10de:1b81")),
        (("NVIDIA GeForce RTX 4090 Ti", *RTX_4090[1:]), (None, "10de:2684")),
        (("NVIDIA GeForce RTX 4090", "10de:2685", 14592, 24564, 384), ("10de:2684", "10de:2685")),
        (("AMD Radeon RX 580 Series", "1002:6fdf", 2048, 8192, 256), ("1002:67df", "1002:6fdf")),
        (("NVIDIA PG509-210", "10de:20b2", 6144, 81920, 5120), (6912, 6144)),
        (("AMD Instinct MI325 OAM", "1002:74a5", 14592, 262128, 8192), (19456, 14592)),
        (("RTX 4090 OC Edition", "10de:1b81"), ("10de:2684", "10de:1b81")),
        (("NVIDIA GeForce RTX 4090", "1002:6611"), ("10de:2684", "1002:6611")),
        (("NVIDIA GeForce RTX 4090", "10de:0dc4", None, 1024), (24 * GIB, GIB)),  # an id that is not in the table
        (("NVIDIA GeForce RTX 4090", "10de:2684", 14592, 24564, 384), (16384, 14592)),
        (("NVIDIA GeForce RTX 4090", "10de:2684", 16384, 22516, 352), (384, 352)),
        (("NVIDIA GeForce RTX 4090", "10de:2684", 16384, 12288, 384), (24 * GIB, 12 * GIB)),
        (("NVIDIA GeForce GTX 1060 6GB", "10de:1c02", 1152, 3072, 192), ("10de:1c03", "10de:1c02")),
        (("AMD Radeon RX 580 Series", "1002:67df", 2048, 8192, 256), (2304, 2048)),  # a 570 with another BIOS
    ],
)
def test_a_forged_or_cut_down_card_is_rejected(facts, reason):
    assert reasons(judged(*facts)) == [("identity", *reason)]


def test_a_card_that_fits_none_of_several_models_is_compared_with_the_closest():
    (finding,) = judged("AMD GPU", "1002:744c", memory_mib=1024).findings
    assert finding.summary.endswith("has 16.0 GiB. That is the closest of the models that it could be.")


def test_opencl_compute_units_are_checked_in_place_of_cores():
    xtx = ("AMD Radeon RX 7900 XTX", "1002:744c")
    assert [reasons(judged(*xtx, units=units)) for units in (96, 48, 42)] == [[], [], [("identity", 96, 42)]]
    assert reasons(judged(*H200, units=114)) == [("identity", None, 16896)]


@pytest.mark.parametrize(
    "typed",
    ["RTX 4090", "rtx4090", " 4090 ", "GeForce RTX™ 4090 24GB", "ASUS TUF RTX 4090 OC 24G", "RTX_4090", "rtx\xa04090"],
)
def test_common_spellings_of_a_model_are_understood(typed):
    assert judged(*RTX_4090, expect=typed).verdict == "accept"
    assert [code for code, *_ in reasons(judged(*H200, expect=typed))] == ["identity"]


@pytest.mark.parametrize(
    ("facts", "typed", "verdict"),
    [
        (H100, "H100", "accept"),
        (H100, "h100-sxm5-80gb", "accept"),
        (H100, "H100 PCIe", "reject"),
        (("NVIDIA H100 PCIe", "10de:2331", 14592, 81559, 5120), "H100 80GB HBM3", "inconclusive"),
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
        (H100, "H100 SXM 5120-bit", "accept"),
        (H100, "8x H100 640GB", "inconclusive"),
        (("AMD Radeon RX 6600S", "1002:73ff", 1792, 4080, 128), "RX 6600S", "inconclusive"),
        (H100, "8 H100s", "inconclusive"),  # An S is also the suffix of some models.
        (H100, "H100 3", "inconclusive"),  # The 3 in the card's "HBM3" does not confirm it.
        (("NVIDIA RTX A4000H", "10de:24b1", 6144, 16376, 256), "RTX A4000H", "inconclusive"),
        (("NVIDIA RTX A4000H", "10de:24b1", 6144, 16376, 256), "RTX A4000", "reject"),
        (RTX_3060, "RTX 3060 128-bit", "reject"),
        (RTX_4090, "RTX 4090 Laptop", "reject"),
        (RTX_4090, "RTX 4090 Ada Lovelace", "accept"),
        (("NVIDIA GeForce RTX 4070 SUPER", "10de:2783"), "4070S", "accept"),
        (("NVIDIA RTX 6000 Ada Generation", "10de:26b1"), "RTX A6000 Ada", "accept"),
        (("NVIDIA RTX 6000 Ada Generation", "10de:26b1"), "RTX 6000", "inconclusive"),
        (("NVIDIA GeForce RTX 3060 Ti", "10de:2486"), "RTX 3060 Ti GDDR6X", "inconclusive"),
        (("NVIDIA GeForce RTX 2080", "10de:1e90", 2944, 8192, 256), "RTX 2080", "reject"),
        (("NVIDIA GeForce RTX 2080", "10de:1e90", 2944, 8192, 256), "RTX 2080 Max-Q", "accept"),
        (("NVIDIA GeForce RTX 4090", "10de:7777", *RTX_4090[2:]), "RTX 4090", "inconclusive"),
        (("NVIDIA GeForce GTX 750 Ti", "10de:1380", 640, 2048, 128), "GTX 750 Ti", "inconclusive"),
        (("NVIDIA GeForce GTX 750", "10de:1381", 512, 2048, 128), "GTX 750 Ti", "reject"),
        (("AMD Radeon RX 5500M", "1002:7340", 1408, 4080, 128), "RX 5500 XT", "reject"),
        (("AMD Radeon RX 580 Series", "1002:67df", None, 8192), "RX 580", "inconclusive"),
        (("AMD Radeon RX 7900 XTX", "1002:744c", None, 24560), "7900 XTX", "accept"),  # No relative has 24 GB.
        (("AMD Radeon RX 7900 XTX", "1002:744c", 6144, 24560, 96), "7900 XTX", "warn"),  # amdgpu may be wrong.
        (("AMD INSTINCT MI250 (MCM) OAM AC MBA", "1002:740c", 7040, 65520), "MI250X", "accept"),
        (("AMD Instinct MI300X VF", "1002:74b5", 2432, 24560, 8192), "MI300X", "inconclusive"),
        (("AMD Instinct MI300X", "1002:74a1", 19456, 196592), "MI300", "inconclusive"),
        (("AMD Instinct MI300X", "1002:74a1", 19456, 196592), "MI300A", "reject"),
        (("NVIDIA H20", "10de:2329", 9216, 97871, 6144), "H20", "inconclusive"),  # Its row is an estimate.
        (NAMELESS_XTX, "7900xtx", "accept"),
        (NAMELESS_XTX, "7900 XT", "reject"),
        (NAMELESS_XTX[:2], "7900 XTX", "inconclusive"),
        (("NVIDIA GeForce RTX 4090 Laptop GPU", "10de:2757", 9728, 16376, 256), "RTX 4090", "reject"),
        (("NVIDIA GeForce RTX 4090 Laptop GPU", "10de:2757", 9728, 16376, 256), "4090 laptop", "accept"),
    ],
)
def test_the_card_is_judged_against_the_expected_model(facts, typed, verdict):
    assert judged(*facts, expect=typed).verdict == verdict


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("", "names no model"),
        ("nvidia", "names no"),
        ("4" * 999, "at most"),
        ("H100 or H200", "say which"),
        ("H100 80GB 94GB", "several memory sizes"),
        ("2x H100 x8", "number of cards"),
        ("0x H100", "number of cards"),
    ],
)
def test_an_expectation_that_is_unclear_is_refused(typed, message):
    with pytest.raises(GputuiError, match=message):
        expectation.parse(typed)


def test_the_longest_model_name_in_a_title_is_chosen():
    assert {model.name for model in models.mentioned(Name.of("PNY RTX 6000 Ada"))} == {"RTX 6000 Ada"}


@pytest.mark.parametrize(
    ("typed", "word", "verdict"),
    [
        ("MSI RTX 4090", "msi", "accept"),
        ("RTX 4090 Suprim X", "suprim", "accept"),
        ("RTX 4090 24GB GDDR6X", "gddr6x", "accept"),
        ("RTX 4090 Ventus 3X", "3x", "accept"),
        ("RTX 4090 显卡", "显卡", "accept"),
        ("RTX 4090 SXM", "sxm", "inconclusive"),
        ("RTX 4090 LE", "le", "inconclusive"),
        ("RTX 4090 Gaming Ti", "ti", "inconclusive"),
        ("RTX 4090 Supre", "supre", "inconclusive"),
        ("RTX 4090 engineering sample", "sample", "inconclusive"),
        ("RTX 4090 48", "48", "inconclusive"),
        ("AMD RTX 4090", "amd", "inconclusive"),
    ],
)
def test_a_word_that_was_not_checked_is_named(typed, word, verdict):
    result = judged(*RTX_4090, expect=typed)
    assert result.verdict == verdict and any(f"'{word}'" in finding.summary for finding in result.findings)


def test_words_in_the_cards_own_name_count_as_checked():
    assert judged(*H100, expect="NVIDIA H100 80GB HBM3").findings == []


@pytest.mark.parametrize(("typed", "severity"), [(None, "warn"), ("RTX 4090", "warn"), ("RTX 4090 48GB", "note")])
def test_upgraded_memory_warns_unless_it_is_expected(typed, severity):
    one = card(pci_id="10de:2684", memory_total_bytes=49140 * MIB, make=Make(16384, 384))
    variants, remarks = identity.identify(CardEvidence(one, one), typed)
    assert models.titles(variants) == "RTX 4090"
    assert [remark.severity for remark in remarks if isinstance(remark, Finding)] == [severity]


@pytest.mark.parametrize(
    ("facts", "typed"),
    [
        ((16384, 49140, 384), "RTX 4090 24GB"),
        ((16384, 49140, 384), "RTX 4090 96GB"),
        ((14592, 49140, 384), "RTX 4090 48GB"),
    ],
)
def test_upgraded_memory_does_not_excuse_other_mismatches(facts, typed):
    assert judged(*RTX_4090[:2], *facts, expect=typed).verdict == "reject"


def test_a_slice_does_not_prove_the_expected_card():
    assert judged("NVIDIA A10-4Q", "10de:2236", expect="A10", is_slice=True).verdict == "inconclusive"


@pytest.mark.parametrize(
    "typed",
    [
        *("8x RTX 4090", "8 x RTX 4090", "8× RTX 4090", "8×RTX4090", "8*4090", "8x4090", "8xRTX 4090", "8 RTX 4090"),
        *("RTX 4090 x8", "RTX 4090 × 8", "RTX 4090 (x8)", "4090x8", "RTX 4090 8x", "RTX 4090 8 pcs", "RTX 4090, qty 8"),
        *("eight RTX 4090", "lot of 8 RTX 4090", "8 4090", "8x MSI RTX 4090 Ventus 3X", "MSI RTX 4090 Ventus 3X x8"),
        *("RTX 4090 24GB x8", "RTX 4090 8x24GB", "NVIDIA 8x RTX 4090", "rtx4090:8", "gpu_8x_rtx4090", "RTX 4090 8-GPU"),
    ],
)
def test_common_ways_to_write_a_card_count_are_understood(typed):
    assert verdict_of(expectation.judge_count(typed, 7)) == "inconclusive"
    assert expectation.judge_count(typed, 8) == []
    assert judged(*RTX_4090, expect=typed).verdict == "accept"


@pytest.mark.parametrize(
    ("typed", "model"),
    [
        ("MI250 x8", "MI250"),
        ("MI250X x8", "MI250X"),
        ("8xT4", "T4"),
        ("Vega 56 x 8", "RX Vega 56"),
        ("8x580", "RX 580"),
    ],
)
def test_a_count_is_kept_apart_from_the_model(typed, model):
    wanted = ExpectedModel.of(typed)
    assert ([count.number for count in wanted.counts], {row.name for row in wanted.rows}) == ([8], {model})


@pytest.mark.parametrize(
    "typed",
    [
        *("MSI RTX 4090 Ventus 3X", "Ventus 2X RTX 4070", "Inno3D RTX 4090 X3", "RTX 4090 PCIe 4.0 x16", "4090"),
        *("ASUS Dual RTX 4070", "W7900 Dual Slot", "MI300X 192GB", "580 XFX", "24 GB RTX 4090", "3 fan RTX 4090"),
    ],
)
def test_a_number_in_a_product_name_is_not_read_as_a_count(typed):
    assert ExpectedModel.of(typed).counts == []


def test_a_card_with_two_gpus_counts_once():
    assert [len(expectation.judge_count("4x MI250", checked)) for checked in (4, 8)] == [1, 0]
    assert expectation.judge_count("MI250 4-GPU", 4) == []
