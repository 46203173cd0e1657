# SPDX-License-Identifier: GPL-2.0
"""Both drivers' results side by side: as a verdict, a table and JUnit XML."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from suites.results import Result
from suites.suite import Case, Verdict

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f]")


@dataclass(frozen=True)
class Row:
    """One case. C has no result if it was spared a test that rnvme passed."""

    case: Case
    c: Result | None
    ours: Result
    excuse: str | None = None

    @property
    def is_behind(self) -> bool:
        """Whether C passes it and rnvme, without an excuse, does not."""
        c_passed = self.c is not None and self.c.verdict == Verdict.PASS
        return c_passed and self.ours.verdict != Verdict.PASS and not self.excuse


def _word(result: Result | None) -> str:
    return result.verdict.value if result else "-"


def table(rows: Sequence[Row]) -> str:
    """Return a line for each case, and the counts. The seconds are C's and then rnvme's."""
    lines = [f"{'test':22}{'C':9}{'rnvme':9}seconds"]
    for row in rows:
        seconds = " ".join(f"{it.seconds:3.0f}" if it else "  -" for it in (row.c, row.ours))
        note = "BEHIND C" if row.is_behind else row.excuse or ""
        lines.append(f"{row.case!s:22}{_word(row.c):9}{_word(row.ours):9}{seconds}  {note}".strip())
    for variant in dict.fromkeys(row.case.variant for row in rows):
        for name, side in (("C", "c"), ("rnvme", "ours")):
            words = Counter(
                _word(getattr(row, side)) for row in rows if row.case.variant == variant
            )
            counts = ", ".join(f"{words[each.value]} {each.value}" for each in Verdict)
            lines.append(f"{variant}, {name}: {counts}")
    lines.append(f"{sum(row.is_behind for row in rows)} of {len(rows)} pass on C and not on rnvme")
    return "\n".join(lines)


def junit(name: str, rows: Sequence[Row]) -> bytes:
    """Return a report. A case that rnvme did not pass is a failure if behind, or else a skip."""
    root = ElementTree.Element("testsuite", name=name, tests=str(len(rows)))
    for row in rows:
        names = {"classname": f"{name}.{row.case.variant}", "name": row.case.test}
        case = ElementTree.SubElement(root, "testcase", names, time=f"{row.ours.seconds:.1f}")
        if row.ours.verdict != Verdict.PASS:
            message = row.excuse or f"C: {_word(row.c)}, rnvme: {_word(row.ours)}"
            tag = "failure" if row.is_behind else "skipped"
            detail = ElementTree.SubElement(case, tag, message=message)
            detail.text = _NOT_IN_XML.sub("?", row.ours.output)
    root.set("failures", str(len(root.findall("*/failure"))))
    root.set("skipped", str(len(root.findall("*/skipped"))))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
