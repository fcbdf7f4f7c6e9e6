import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from reconciler.report.markdown import to_markdown
from tests.report.hostile import ATTACKS, hostile, texts
from tests.report.outcomes import CONFIG, DRIFT, FAILED, HELD, LOSS, PLAN, ROLLED_BACK, ROLLOUT, SCALE, field, many

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def parse(markdown):
    """Everything that is markup, and the text outside code."""
    markup, text = [], []
    for block in PARSER.parse(markdown):
        for token in [block, *(block.children or [])]:
            if token.type == "text":
                text.append(token.content)
            elif token.type != "code_inline":
                markup.append((token.type, token.info, token.content if token.type.startswith("html") else ""))
    return markup, " ".join(text)


HARMLESS, _ = parse(to_markdown([hostile("harmless")], notes=["harmless"]))


def assert_inert(text):
    assert_only_text_differs(to_markdown([hostile(text)], notes=[text]), HARMLESS)


def assert_only_text_differs(markdown, harmless_markup):
    markup, outside_code = parse(markdown)
    assert markup == harmless_markup
    assert not re.search(r"[@#!~%$&\[{<|/]|www\.|:\w+:|[A-Z]-[0-9]", outside_code)
    assert not re.search(r"^\s*/", markdown, re.MULTILINE)
    assert markdown.replace("\n", "").isprintable()


@pytest.mark.parametrize("text", ATTACKS, ids=ascii)
def test_known_attacks_stay_text(text):
    assert_inert(text)


@SEEDED
@given(texts)
def test_any_text_stays_text(text):
    assert_inert(text)


def test_the_comment_goes_from_the_headline_to_the_details():
    markdown = to_markdown([HELD], notes=["This changes policies/a.yaml"])
    order = [
        "### 🛑 `shop` · Held: approval needed for 1 destructive change with DATA LOSS",
        "This changes `policies/a.yaml`",
        "\nReconciler-Approve: shop delete PersistentVolumeClaim/shop/data\n",
        "| destructive | update | `Deployment/shop/web` | rolls 3 pods | `web.yaml:1` |",
        "| scale-only |",
        "| in-place |",
        "**Drift**",
        "`ConfigMap/shop/flags`",
        "replicas kept at 6 (HPA web); git says 3",
        "<details>",
        '"web:1" → "web:2"',
    ]
    assert sorted(order, key=markdown.index) == order


def test_live_values_that_are_not_ours_stay_out():
    markdown = to_markdown([replace(PLAN, changes=(DRIFT, replace(SCALE, adopt=True)))])
    assert 'data.password: (hidden) → "from-git"  (set by kubectl-edit)' in markdown
    assert "spec.replicas: (hidden) → 5" in markdown


def test_a_revert_says_why_and_to_what():
    markdown = to_markdown([ROLLED_BACK])
    assert "cannot pull its image" in markdown
    assert "**Reverted** to `0b1c2d3e`" in markdown


def test_troubled_apps_come_first_and_quiet_ones_are_folded():
    markdown = to_markdown([replace(PLAN, name="idle", changes=()), PLAN, replace(FAILED, name="broken")])
    assert markdown.startswith("### ❌ 1 app failed, 2 apps planned: 5 changes")
    assert markdown.index("`broken`") < markdown.index("`shop`") < markdown.index("No changes in 1 app")


def test_diffs_go_first_then_harmless_rows_and_held_changes_last():
    edits = (replace(one, diff=(field("data.size", 0, size),)) for size, one in enumerate(many(CONFIG, 30)))
    outcome = replace(HELD, changes=(*edits, *many(ROLLOUT, 30), LOSS))
    whole = to_markdown([outcome])
    assert to_markdown([outcome], len(whole.encode())) == whole
    rows = [(text.count("| in-place"), text.count("rolls 3 pods")) for text in (whole, to_markdown([outcome], 8000))]
    assert rows == [(30, 30), (30, 30)]
    assert re.search(r"lack of room: \d+ diffs", to_markdown([outcome], 8000))
    assert to_markdown([outcome], 4000).count("rolls 3 pods") == 30
    assert "```diff" not in to_markdown([outcome], 4000)
    assert "Reconciler-Approve" in to_markdown([outcome], 1200)


@SEEDED
@given(st.integers(300, 12_000), st.integers(1, 40), st.integers(0, 40), st.integers(0, 5), st.integers(1, 3))
def test_within_any_limit_every_destructive_change_is_shown_or_counted(limit, rollouts, edits, losses, apps):
    changes = (*many(CONFIG, edits), *many(ROLLOUT, rollouts), *many(LOSS, losses))
    markdown = to_markdown([replace(HELD if losses else PLAN, changes=changes)] * apps, limit)
    assert len(markdown.encode()) <= limit
    assert markdown.count("<details>") == markdown.count("</details>")
    assert markdown.count("```") % 2 == 0
    headline = markdown.partition("\n")[0]
    total = (rollouts + losses) * apps
    assert sum(map(int, re.findall(r"(\d+) destructive", headline))) == total
    assert ("DATA LOSS" in headline) == bool(losses)
    if "do not fit" not in markdown:
        left_out = " ".join(re.findall("_Left out.*", markdown))
        counted = sum(map(int, re.findall(r"(\d+) (?:destructive|DATA LOSS) change", left_out)))
        assert markdown.count("\n| destructive |") + counted == total
