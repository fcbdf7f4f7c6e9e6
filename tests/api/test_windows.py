"""When deploys are allowed. 1 January 2027 is a Friday."""

from datetime import UTC, datetime

import pytest

from reconciler.api import windows
from reconciler.model.app import App, Window

WEEKEND = Window("deny", "0 17 * * fri", "63h")
OFFICE = Window("allow", "0 9 * * mon-fri", "8h", "Europe/Paris")


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("listed", "now", "opens"),
    [
        ([], "01-02T12:00", None),
        ([WEEKEND], "01-01T16:59", None),
        ([WEEKEND], "01-01T17:00", "01-04T08:00"),
        ([WEEKEND], "01-04T08:00", None),
        ([OFFICE], "01-04T07:59", "01-04T08:00"),
        ([OFFICE], "01-04T15:59", None),
        ([OFFICE], "03-26T16:00", "03-29T07:00"),
        ([OFFICE, Window("deny", "0 0 4 1 *", "1d")], "01-02T12:00", "01-05T08:00"),
    ],
)
def test_a_deploy_waits_for_an_allow_window_outside_every_deny_window(listed, now, opens):
    assert windows.closed_until(App("shop", windows=tuple(listed)), at(now)) == (opens and at(opens))


def test_weekday_one_is_monday_as_in_cron():
    assert windows.next_sync(App("shop", schedule="0 9 * * 1"), at("01-01T00:00")) == at("01-04T09:00")
