"""This module reads JUnit XML, which most test runners can write."""

from collections.abc import Iterator
from xml.etree import ElementTree

from gatewright.suite.results import Case, Outcome

LONGEST_OUTPUT = 3000


class _WithoutDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ValueError("It has a DOCTYPE, whose entities could expand to any size.")


def read(content: bytes) -> list[Case]:
    """Return the report's tests. Raise ValueError if it is not XML."""
    try:
        root = ElementTree.fromstring(content.lstrip(b" \t\r\n"), ElementTree.XMLParser(target=_WithoutDoctype()))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(error) from None
    return list(_cases(root))


def _cases(root: ElementTree.Element) -> Iterator[Case]:
    for suite in root.iter():
        for test in suite.iterfind("testcase"):
            faults = [*test.iterfind("failure"), *test.iterfind("error")]
            is_skipped = test.find("skipped") is not None or test.get("status") in ("notrun", "disabled", "skipped")
            outcome: Outcome = "failed" if faults else "skipped" if is_skipped else "passed"
            output = "\n".join(fault.text or fault.get("message", "") for fault in faults)
            if faults and faults[0].get("message") == "collection failure":  # pytest's words
                yield Case("broken", test.get("file") or test.get("name", ""), output=output[:LONGEST_OUTPUT])
            else:
                yield Case(outcome, _name(suite, test), test.get("file", ""), output[:LONGEST_OUTPUT])


def _name(suite: ElementTree.Element, test: ElementTree.Element) -> str:
    group, name, file = test.get("classname") or suite.get("name", ""), test.get("name", ""), test.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):  # so that it is pytest's own name for the test
        return "::".join([file, *group[len(module) :].split(".")[1:], name])
    return f"{group}::{name}" if group else name
