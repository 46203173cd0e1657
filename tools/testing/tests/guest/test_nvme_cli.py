# SPDX-License-Identifier: GPL-2.0
"""The driver's check of buffer lengths accepts the commands of nvme-cli and smartctl."""

from lab.drivers import under_both
from lab.machine import MIB, PLACEMENT, Controller, Machine, Namespace

CONTROLLERS = [
    Controller(namespaces=[Namespace(options={"fdp.ruhs": "0;2"})], options={"subsys": "placed"}),
    Controller("zoned", [Namespace(1, 16 * MIB, options={"zoned": True, "zoned.zone_size": MIB})]),
]

# Each has a buffer. $C is a controller, $N its disk, $Z a zoned disk and $F a file of 8 KiB.
COMMANDS = """\
nvme id-ns $N
nvme list-ns $C
nvme nvm-id-ctrl $C
nvme error-log $C
nvme effects-log $C
nvme get-log $C --log-id=2 --log-len=512
nvme get-feature $C --feature-id=0x03 --namespace-id=1
nvme get-feature $C --feature-id=0x0c
nvme get-feature $C --feature-id=0x0d
nvme get-feature $C --feature-id=0x0e
nvme get-feature $C --feature-id=0x0e --sel=3
nvme get-feature $C --feature-id=0x13
nvme get-feature $C --feature-id=0x16
nvme get-feature $C --feature-id=0x81 --cdw11=1
nvme set-feature $C --feature-id=0x0e --value=1000
nvme fw-download $C --fw=$F
nvme security-recv $C --size=512 --al=512
nvme security-send $C --file=$F --tl=8192
nvme get-lba-status $N --max-dw=15 --action=0x10
nvme dir-receive $N --dir-type=0 --dir-oper=1
nvme read $N --data-size=1000 --data=/dev/null
nvme read $N --block-count=0 --data-size=4096 --data=/dev/null
nvme write $N --block-count=15 --data-size=8192 --data=$F
nvme compare $N --block-count=15 --data-size=8192 --data=$F
nvme copy $N --sdlba=64 --slbs=0,8 --blocks=1,1
nvme copy $N --sdlba=64 --slbs=0,8 --blocks=1,1 --format=1
nvme dsm $N --ad --slbs=0,64 --blocks=8,8
nvme resv-register $N --nrkey=1
nvme resv-acquire $N --crkey=1
nvme resv-release $N --crkey=1
nvme resv-report $N
nvme fdp status $N
nvme fdp update $N --pids=1
nvme zns report-zones $Z
nvme zns zone-append $Z --data-size=8192 --data=$F
nvme zns reset-zone $Z --select-all
smartctl --xall $C
""".splitlines()


def test_each_command_ends_as_it_does_under_c(boot):
    guest = boot(Machine(CONTROLLERS, subsystems={"placed": PLACEMENT}))
    guest.allow_warnings("using unchecked", "Ignoring bogus")
    guest.write("/tmp/file", bytes(8192))

    def outcomes(driver):
        node = f"/dev/{driver.controller().split('/')[-1]}"
        names = f"C={node} N={driver.disk().path} Z={driver.disk('zoned').path} F=/tmp/file"
        results = {it: guest.run("sh", "-c", f"{names}; {it}", check=False) for it in COMMANDS}
        return {it: (result.status, result.stderr) for it, result in results.items()}

    ours, c = under_both(guest, outcomes)
    assert ours == c
    assert sum(status == 0 for status, _ in ours.values()) > len(COMMANDS) // 2
