"""A report does not tell of a case as if it were today's when later rows or a note say otherwise."""

import pytest

from tests.in_process import answer, dashboard
from tests.rows import INVALID, days_ago, failure, unopened
from tests.served import soak
from trtscope_results.store.store import open_store


def wrong_cases(*flags):
    (finding,) = (each for each in answer("report", *flags)["findings"] if each["severity"] == "problem")
    assert finding["message"].startswith(finding["cases"][0]["label"])
    return [case["label"] for case in finding["cases"]]


@pytest.mark.parametrize(
    ("later", "mark"),
    [(days_ago(1, host="b", model_hash="new"), "older model file"), (unopened(1, host="a"), "now fails")],
)
def test_a_finding_says_what_came_later_though_a_filter_hides_that(later, mark):
    open_store().append([days_ago(3, host="a", **INVALID)])
    assert mark not in wrong_cases("--where", "host=a")[0]
    open_store().append([later])
    assert f", {mark}) on " in wrong_cases("--where", "host=a")[0]


def test_a_retired_case_is_marked_and_leads_no_finding_however_bad_it_was():
    worse = days_ago(2, host="a", batch_size=8, **INVALID | {"output_error": 0.9})
    open_store().append([worse, days_ago(2, host="b", **INVALID)])
    assert "batch 8" in wrong_cases()[0]
    dashboard("retire", "host=a", "--why", "It went back to the vendor.")
    current, retired = wrong_cases()
    assert "batch 1" in current and "retired" not in current and ", retired) on " in retired


def test_a_soak_is_outdated_by_a_new_model_file_and_not_by_a_brief_run_of_the_same():
    open_store().append([days_ago(3), soak(days_ago(5), overrides=INVALID)])
    assert "older" not in wrong_cases()[0]
    open_store().append([days_ago(1, model_hash="new")])
    assert "problem" not in [each["severity"] for each in answer("report")["findings"]]


def test_a_failure_on_a_retired_host_is_marked_in_the_terminal_on_the_page_and_in_json(tmp_path):
    def reports():
        dashboard("report", "--html", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        return dashboard("report").stdout, page.rpartition("Not timed")[2].partition("<script")[0]

    open_store().append([failure(2, host="a"), days_ago(1, host="b", batch_size=8)])
    assert not any("retired" in each for each in reports())
    assert [each["outdated"] for each in answer("report")["not_timed"]] == [None]
    dashboard("retire", "host=a", "--why", "It went back to the vendor.")
    text, page = reports()
    assert "failed, retired)" in text and ">retired<" in page
    assert [each["outdated"] for each in answer("report")["not_timed"]] == ["retired"]


def test_a_case_that_another_host_has_measured_since_is_marked_and_leads_no_finding():
    open_store().append([days_ago(3, host="a", **INVALID | {"output_error": 0.9}), days_ago(1, host="b", **INVALID)])
    current, earlier = wrong_cases()
    assert "host b" in current and "again" not in current and ", measured again) on " in earlier


def test_an_unopened_file_is_retired_with_the_last_case_that_it_concerns():
    open_store().append([days_ago(3, batch_size=1), days_ago(3, batch_size=8), unopened(1, batch_size=None)])
    for batch_size, mark in ((1, None), (8, "retired")):
        dashboard("retire", f"model=resnet50 batch_size={batch_size}", "--why", "It left the suite.")
        assert [each["outdated"] for each in answer("report")["not_timed"]] == [mark]


@pytest.mark.parametrize(("ago", "is_said"), [(1.5, False), (20, True)])
def test_a_finding_dates_the_rows_of_an_earlier_day_that_it_compares_with(ago, is_said):
    wide = days_ago(ago, precision="fp32")
    open_store().append([wide, days_ago(1, precision="fp16")])
    (finding,) = (each for each in answer("report")["findings"] if each["code"] == "no-precision-gain")
    assert (f"is set against rows of {wide.measured_at:%F}." in " ".join(finding["evidence"])) == is_said


def test_a_report_opens_with_its_counts():
    open_store().append([days_ago(1, host="a", **INVALID)])
    assert dashboard("report").stdout.startswith("1 problem, 1 note. ")
