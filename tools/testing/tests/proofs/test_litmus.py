# SPDX-License-Identifier: GPL-2.0
"""The queues have the barriers that they need, according to the kernel's memory model.

Only the device's thread is written here. Each test compares the whole set of outcomes, so it also
fails if the right one cannot happen.
"""

import pytest

from proofs import litmus

PHASE = 1 << 16
COMMAND = [f"command{index}" for index in range(8)]
#: An event index that a move from 0 to 1 does not pass.
FAR = 2


@pytest.mark.parametrize("is_x86", [False, True], ids=["portable", "x86"])
def test_a_new_phase_tag_implies_the_result_and_the_data(is_x86):
    device = f"""
        WRITE_ONCE(*data, 7);
        WRITE_ONCE(*dword0, 1);
        WRITE_ONCE(*dword1, 2);
        smp_wmb();
        WRITE_ONCE(*dword3, {PHASE});
    """
    found = litmus.outcomes("complete", device, is_x86=is_x86)
    assert {tuple(it.returned.values()) for it in found} == {(), (2 << 32 | 1, 7)}


@pytest.mark.parametrize(
    ("scenario", "tail"),
    [
        ("submit", "doorbell"),
        ("submit_with_shadows", "doorbell"),
        ("submit_with_shadows", "shadow"),
    ],
)
def test_a_new_tail_implies_the_command_and_its_list(scenario, tail):
    words = [*COMMAND, "list"]
    device = f"""
        int r_tail = READ_ONCE(*{tail});
        {" ".join(f"int r_{word} = 0;" for word in words)}
        if (r_tail) {{
            smp_rmb();
            {" ".join(f"r_{word} = READ_ONCE(*{word});" for word in words)}
        }}
    """
    found = litmus.outcomes(scenario, device)
    assert {frozenset(it.seen.values()) for it in found} == {frozenset([0]), frozenset([1])}


@pytest.mark.parametrize("scenario", ["submit_with_shadows", "commit_head"])
def test_a_device_that_goes_to_sleep_sees_the_shadow_or_gets_the_doorbell(scenario):
    device = """
        WRITE_ONCE(*event_index, 0);
        smp_mb();
        int r_shadow = READ_ONCE(*shadow);
    """
    found = litmus.outcomes(scenario, device, event_index=FAR)
    pairs = {(it.seen["shadow"], "doorbell" in it.written) for it in found}
    assert pairs == {(0, True), (1, True), (1, False)}


@pytest.mark.parametrize("scenario", ["submit_with_shadows", "commit_head"])
def test_a_doorbell_implies_its_shadow(scenario):
    device = """
        int r_doorbell = READ_ONCE(*doorbell);
        smp_rmb();
        int r_shadow = READ_ONCE(*shadow);
    """
    found = litmus.outcomes(scenario, device)
    assert {(it.seen["doorbell"], it.seen["shadow"]) for it in found} == {(0, 0), (0, 1), (1, 1)}
