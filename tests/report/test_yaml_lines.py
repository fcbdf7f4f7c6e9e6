import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.report.yaml_lines import yaml_lines
from reconciler.source.parse.documents import documents
from tests.report.hostile import ATTACKS

TRICKY = [
    *("yes", "on", "n", "1e3", "0777", "0x1f", "1_000", "1:30", ".5", "~", "null", "", "<<", "=", "2024-01-01"),
    *(" a", "a ", "a: b", "a #b", "- a", "?", "é😀", "\x85", "\ufeff", "k" * 1100, "a\n", "a\n\n", "\na", " a\nb"),
    *("a\n---\nb\n", "a\n\n  b\n\tc", "a\n ", "a\r\nb", "a\n  \nb", *(text for text in ATTACKS if text != "\udc80")),
]
TEXTS = st.sampled_from(TRICKY) | st.text("a1 \n\t:#-\"'\\[{,", max_size=6)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers(-9, 9) | st.just(1.5e-7),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(VALUES, st.sampled_from([0, 90]))
def test_any_value_is_read_back_as_it_was(value, width):
    text = "\n".join(yaml_lines({"spec": value}, width)) + "\n"
    assert [document.value for document in documents(text)] == [{"spec": value}]
    assert text.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.usefixtures("programs")
def test_kubectl_reads_strings_as_strings():
    spec = {"values": TRICKY, "keys": dict.fromkeys(TRICKY, 1)}
    body = {"apiVersion": "example.com/v1", "kind": "Queue", "metadata": {"name": "a"}, "spec": spec}
    command = ["kubectl", "label", "--local", "-f", "-", "a=b", "-o", "json"]
    done = subprocess.run(command, input="\n".join(yaml_lines(body)), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["spec"] == spec
