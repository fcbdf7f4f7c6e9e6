import pytest

from reconciler.model.outcome import HIDDEN
from reconciler.report.diff import diff_lines
from tests.report.outcomes import field


def lines(old, new):
    return [f"{line.sign} {line.text}" for line in diff_lines([field("f", old, new)])]


def numbered(prefix, number):
    return "".join(f"{prefix}{i}\n" for i in range(number))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (1, "1", ['~ f: 1 → "1"']),
        (None, False, ["+ f: false"]),
        ("", None, ['- f: ""']),
        (HIDDEN, HIDDEN, ["~ f: (hidden) → (hidden)"]),
        ("a\nb\n", "a\nc\n", ["~ f:", "  a", "- b", "+ c"]),
        ("a\n", "a", ["~ f:", "  a", "- "]),
        ("a\r\n", "a\n", ["~ f:", "- a\\r", "+ a"]),
        (None, "a\nb\n", ["+ f:", "+ a", "+ b"]),
    ],
)
def test_every_difference_can_be_seen(old, new, expected):
    assert lines(old, new) == expected


def test_one_edit_in_a_long_text_shows_only_its_surroundings():
    old = numbered("line ", 50_000)
    assert lines(old, old.replace("line 30000\n", "edited\n")) == [
        *("~ f:", "  @@ line 29999", "  line 29998", "  line 29999"),
        *("- line 30000", "+ edited", "  line 30001", "  line 30002"),
    ]


def test_edits_far_apart_are_both_shown():
    old = numbered("line ", 50_000)
    new = old.replace("line 5\n", "first\n").replace("line 49000\n", "last\n")
    assert lines(old, new)[1:] == ["  @@ line 6", "- line 5", "+ first", "  @@ line 49001", "- line 49000", "+ last"]
    assert lines(old, new + "more\n")[2:] == ["- line 5", "- line 49000", "+ first", "+ last", "+ more"]


def test_a_rewrite_shows_both_sides_and_counts_the_rest():
    shown = lines(numbered("old", 500), numbered("new", 300))
    assert {"- old0", "+ new0"} < set(shown)
    assert shown[-1] == "  … 760 more lines (280 added, 480 removed)"


def test_a_huge_line_is_shown_where_it_differs():
    _, old, new = lines("x" * 9000 + "OLD" + "y" * 9000, "x" * 9000 + "NEW" + "y" * 9000)
    assert "xOLDy" in old
    assert "xNEWy" in new
    assert len(new) < 250
    assert new.endswith("more characters)")


def test_fields_past_the_bound_are_counted():
    shown = diff_lines([field(f"f{i}", 1, 2) for i in range(100)])
    assert shown[-1].text == f"… {101 - len(shown)} more fields"
