# SPDX-License-Identifier: GPL-2.0
"""Compares the two drivers' results, and formats them as a table or as JUnit XML."""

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
    """Both drivers' results for one case."""

    case: Case
    #: None if --spare-c has skipped the C driver's run.
    c: Result | None
    ours: Result
    #: The reason, if rnvme is known not to pass this test.
    known_failure: str | None = None

    @property
    def is_regression(self) -> bool:
        """Whether the C driver passes the test, and rnvme unexpectedly does not."""
        c_passed = self.c is not None and self.c.verdict == Verdict.PASS
        return c_passed and self.ours.verdict != Verdict.PASS and not self.known_failure


def _word(result: Result | None) -> str:
    return result.verdict.value if result else "-"


def table(rows: Sequence[Row]) -> str:
    """Return a line for each case, and the totals. The seconds are C's and then rnvme's."""
    lines = [f"{'test':22}{'C':9}{'rnvme':9}seconds"]
    for row in rows:
        seconds = " ".join(f"{it.seconds:3.0f}" if it else "  -" for it in (row.c, row.ours))
        note = "BEHIND C" if row.is_regression else row.known_failure or ""
        lines.append(f"{row.case!s:22}{_word(row.c):9}{_word(row.ours):9}{seconds}  {note}".strip())
    for variant in dict.fromkeys(row.case.variant for row in rows):
        own = [row for row in rows if row.case.variant == variant]
        c, ours = Counter(_word(row.c) for row in own), Counter(_word(row.ours) for row in own)
        for name, words in (("C", c), ("rnvme", ours)):
            counts = ", ".join(f"{words[each.value]} {each.value}" for each in Verdict)
            lines.append(f"{variant}, {name}: {counts}")
    lines.append(
        f"{sum(row.is_regression for row in rows)} of {len(rows)} pass on C and not on rnvme"
    )
    return "\n".join(lines)


def junit(name: str, rows: Sequence[Row]) -> bytes:
    """Return JUnit XML. A regression is a failure, and any other case without a pass a skip."""
    root = ElementTree.Element("testsuite", name=name, tests=str(len(rows)))
    for row in rows:
        names = {"classname": f"{name}.{row.case.variant}", "name": row.case.test}
        case = ElementTree.SubElement(root, "testcase", names, time=f"{row.ours.seconds:.1f}")
        if row.ours.verdict != Verdict.PASS:
            message = row.known_failure or f"C: {_word(row.c)}, rnvme: {_word(row.ours)}"
            tag = "failure" if row.is_regression else "skipped"
            detail = ElementTree.SubElement(case, tag, message=message)
            detail.text = _NOT_IN_XML.sub("?", row.ours.output)
    root.set("failures", str(len(root.findall("*/failure"))))
    root.set("skipped", str(len(root.findall("*/skipped"))))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
