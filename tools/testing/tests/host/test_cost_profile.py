# SPDX-License-Identifier: GPL-2.0
"""The plugin's counts are attributed to the right functions, and to the driver or not."""

import pytest

from cost.cases import Column
from cost.profile import Profile
from cost.symbols import Symbol, Symbols, demangle

# As in the real file, modules come last and are not sorted.
SYMBOLS = Symbols(
    "1000 T memset\n"
    "1000 T __pi_memset\n"
    "1100 t bio_endio\n"
    "1180 d some_data\n"
    "1200 T blk_mq_end_request_batch\n"
    "1300 W dma_map_phys\n"
    "1400 T common_interrupt\n"
    "a100 t <Io as Operations>::queue_rq\t[rnvme]\n"
    "a000 t reap\t[rnvme]"
)


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (0x0FFF, Symbol("0xfff")),
        (0x1000, Symbol("memset")),
        (0x10FF, Symbol("memset")),
        (0x1190, Symbol("bio_endio")),
        (0x1300, Symbol("dma_map_phys")),
        (0xA0FF, Symbol("reap", "rnvme")),
        (0xA100, Symbol("<Io as Operations>::queue_rq", "rnvme")),
    ],
)
def test_an_address_resolves_to_its_function(address: int, expected: Symbol) -> None:
    assert SYMBOLS[address] == expected


def test_rust_names_are_demangled() -> None:
    symbols = Symbols(demangle("1000 T memset\na000 t _RNvCs1_5rnvme4reap\t[rnvme]\n"))
    assert symbols[0x1000] == Symbol("memset")
    assert symbols[0xA000] == Symbol("rnvme::reap", "rnvme")


@pytest.mark.parametrize(
    ("address", "call_target", "charged"),
    [
        pytest.param("a004", "0", True, id="the module's own code"),
        pytest.param("1304", "1300", True, id="a function that it calls"),
        pytest.param("1004", "1300", True, id="a shared function below that call"),
        pytest.param("1004", "0", False, id="the same function, called by the kernel"),
        pytest.param("1204", "1200", False, id="ending a request"),
        pytest.param("1104", "1200", False, id="what ending a request calls"),
    ],
)
def test_what_the_driver_is_charged(address: str, call_target: str, charged: bool) -> None:
    profile = Profile.parse(f"{address} {call_target} 8 0 0 0\n", SYMBOLS, ios=4)
    assert profile.per_io(Column.KERNEL) == 2
    assert profile.per_io(Column.DRIVER) == (2 if charged else 0)


def test_the_counts_of_a_function_are_added_up() -> None:
    counts = "a000 0 10 0 0 3\na000 0 6 0 2 0\na008 0 4 4 0 0\n1100 0 30 2 8 5\n"
    counts += "1400 0 6 0 0 0\n1404 0 6 0 0 0\n"
    profile = Profile.parse(counts, SYMBOLS, ios=2)
    assert profile.driver == {Symbol("reap", "rnvme"): 20}
    assert [profile.per_io(column) for column in Column] == [31, 10, 4, 3, 1, 3]
    assert profile.modules == {"rnvme"}
