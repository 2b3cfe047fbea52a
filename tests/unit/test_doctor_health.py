"""What the doctor reports about a card that works."""

import pytest
from support import card

from gputui.doctor import health
from gputui.doctor.evidence import MachineEvidence
from gputui.doctor.probes import Probes
from gputui.model.hardware import MemoryHealth
from gputui.model.mask import Mask
from gputui.model.readings import Errors, Link
from gputui.store.config import Settings


def findings(**facts):
    examined = card(**facts)
    machine = MachineEvidence((examined,), {}, Probes([examined], Settings(), print), None)
    return list(health.check_card(machine, examined))


def diagnosed(**facts):
    return [(finding.code, finding.severity) for finding in findings(**facts)]


@pytest.mark.parametrize(("scope", "command"), [("user", "gputui unmask"), ("system", "sudo gputui unmask --system")])
def test_the_fix_for_a_soft_mask_lifts_it_where_it_is_stored(scope, command):
    assert [finding.fix for finding in findings(mask=Mask("soft", scope))] == [f"{command} 0000:01:00.0"]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"errors": Errors(ecc_uncorrected=2)}, [("memory-failing", "error")]),
        ({"memory_health": MemoryHealth(remap_failed=True)}, [("memory-failing", "error")]),
        ({"memory_health": MemoryHealth(remap_pending=True)}, [("memory-failing", "warning")]),
        ({"errors": Errors(ecc_uncorrected=0, ecc_corrected=3)}, []),
    ],
)
def test_uncorrected_memory_faults_are_errors_and_a_pending_remap_is_a_warning(facts, expected):
    assert diagnosed(**facts) == expected


@pytest.mark.parametrize(("load_percent", "expected"), [(0, ("link-idle", "note")), (100, ("link-slow", "warning"))])
def test_a_slow_link_is_a_warning_only_under_load(load_percent, expected):
    assert diagnosed(link=Link(1, 16, 4, 16), utilization_percent=load_percent) == [expected]
