from collector.store.store import open_store
from dashboard.queries import Reader, answers
from tests.rows import days_ago, failure, unopened


def test_a_series_gets_the_early_failures_of_its_own_case_since_it_began():
    first, last = days_ago(10), days_ago(4)
    own = [unopened(7), failure(6, item_shapes=None), unopened(1)]
    others = [unopened(12), unopened(3, host="other"), unopened(3, track="other"), unopened(3, model="other")]
    others += [failure(5, item_shapes=None, precision="int8"), failure(5, batch_size=64), failure(8)]
    open_store().append([first, last, *own, *others])
    found = answers.incomplete_failures(Reader(open_store()), last, since=first.measured_at)
    assert sorted(found["id"]) == sorted(row.id for row in own)
