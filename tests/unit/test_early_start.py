"""When drivers may be started before the cards are identified."""

import pytest
from support import card, write

from gputui.model.mask import Mask
from gputui.store import card_files, mask_files, paths
from gputui.system import SYSTEM


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(SYSTEM, "shared_folders", (str(tmp_path / "shared"),))
    for name, path_name in (("SYSTEM_FOLDER", "SYSTEM_DIR"), ("UDEV_RULES", "UDEV_RULES")):
        monkeypatch.setattr(mask_files, name, str(tmp_path / name))
        monkeypatch.setattr(paths, path_name, tmp_path / name)


@pytest.mark.parametrize("system", [False, True])
def test_only_a_hard_mask_forbids_an_early_start(system):
    for mask, is_forbidden in ((None, False), (Mask("soft"), False), (Mask("hard"), True), (None, False)):
        card_files.masks(system=system).put({card().id: mask}, [card()])
        assert mask_files.may_forbid_a_card() == is_forbidden


def test_a_hard_mask_on_a_disk_that_is_gone_still_counts():
    (masks := card_files.masks()).put({card().id: Mask("hard")}, [card()])
    masks.path.unlink()
    assert mask_files.may_forbid_a_card()


def test_a_quarantine_forbids_an_early_start():
    write(card_files.quarantine_rule(card().id), "")
    assert mask_files.may_forbid_a_card()


def test_an_unreadable_mask_file_forbids_an_early_start():
    card_files.masks().path.mkdir(parents=True)
    assert mask_files.may_forbid_a_card()
