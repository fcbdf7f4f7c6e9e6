"""The report that leaves the terminal: `-o markdown`, the status commit and the pull-request comment."""

from collections.abc import Sequence

from reconciler.model.outcome import Outcome
from reconciler.model.publishing import published
from reconciler.model.text import plural
from reconciler.report.fleet import Entry, NoResult, by_folder, outcomes_among
from reconciler.report.markdown_app import (
    FOLD_END,
    SKIPPED,
    URGENT,
    app_headline,
    app_name,
    app_parts,
    fold,
    is_quiet,
    worst_first,
)
from reconciler.report.markdown_fleet import folder_headline, folder_parts, overall_icon, overall_text
from reconciler.report.quoting import code, prose
from reconciler.report.truncate import Group, Item, Part, Section, fit


def to_markdown(
    entries: Sequence[Entry], limit: int | None = None, notes: Sequence[str] = (), summary: bool = False
) -> str:
    """Return the report, showing only what may be published. It ends with a newline.

    A fleet's entries are in promotion order. `limit` is in UTF-8 bytes. `notes` are plain sentences for under the
    headline. A `summary` has no diffs or contents, and only counts in-place changes.
    """
    entries = [published(entry) if isinstance(entry, Outcome) else entry for entry in entries]
    subjects = by_folder(entries)
    parts: list[Part] = [quoted_notes(notes)]
    if len(subjects) == 1:
        headline, body = _report_on(entries, summary)
        return fit(f"### {headline}", [*parts, *body], limit)
    quiet, quiet_apps = [], 0
    for subject in sorted(subjects, key=_worst_first):
        if all(isinstance(entry, Outcome) and is_quiet(entry) for entry in subject):
            quiet.append(_unchanged(subject))
            quiet_apps += len(subject)
            continue
        headline, body = _report_on(subject, summary)
        section = [f"#### {headline}", *body]
        parts += [Group(section, "folder")] if subject[0].fleet else section
    parts.append(Section(fold(f"No changes in {plural(quiet_apps, 'app')}"), quiet, FOLD_END))
    return fit(f"### {overall_icon(entries)} {overall_text(entries)}", parts, limit)


def quoted_notes(notes: Sequence[str]) -> Section:
    """Return plain sentences as warnings that stand under a headline."""
    return Section("", [Item(f"> ⚠️ {prose(note)}\n", "note", URGENT) for note in notes])


def _report_on(subject: Sequence[Entry], summary: bool) -> tuple[str, list[Part]]:
    """Return the headline and the parts of a fleet's folder, or of one app that is in none."""
    if subject[0].fleet:
        return folder_headline(subject), list(folder_parts(subject, summary))
    (outcome,) = outcomes_among(subject)
    return app_headline(outcome), list(app_parts(outcome, [outcome.name], summary))


def _unchanged(subject: Sequence[Entry]) -> Item:
    if fleet := subject[0].fleet:
        clusters = ", ".join(code(entry.cluster) for entry in subject)
        return Item(f"- {code(fleet)} on {clusters}", "unchanged folder", SKIPPED)
    (outcome,) = outcomes_among(subject)
    return Item(f"- {app_name(outcome)}", "unchanged app", SKIPPED)


def _worst_first(subject: Sequence[Entry]) -> tuple[bool, bool]:
    """Return the order of the subject's worst app. A missing result counts as a failure."""
    return min((True, entry.expected) if isinstance(entry, NoResult) else worst_first(entry) for entry in subject)
