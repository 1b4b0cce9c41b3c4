import pytest

from tests.browser.driver import Dashboard, chromium, serve

# Tabs share a process, and with it the compiled scripts. None lives long enough to repay the optimizing compilers.
_FOR_MANY_BRIEF_TABS = (
    "--process-per-site",
    "--js-flags=--no-maglev --no-turbofan --no-flush-bytecode --min-semi-space-size=64",
)


@pytest.fixture(scope="package")
def browser():
    with chromium(*_FOR_MANY_BRIEF_TABS) as browser:
        yield browser


@pytest.fixture(scope="package")
def context(browser):
    """One for all tests, so that Streamlit's scripts are fetched and compiled once for each server."""
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        yield context


@pytest.fixture(scope="module")
def url(store):
    """The address of a server on the test file's own `store`."""
    with serve(store) as (url, _):
        yield url


@pytest.fixture
def visit(context):
    """Opens a tab on a server. After the test, no tab may have asked any other origin for anything."""
    tabs = []

    def visit(url):
        if not context.pages:  # This tab keeps the process alive between tests.
            context.new_page().goto(f"{url}/_stcore/health")
        tabs.append(Dashboard(context.new_page(), url))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.close()
        own = (f"{tab.url}/", f"{tab.url.replace('http', 'ws')}/", f"blob:{tab.url}/", "data:")
        assert [address for address in tab.requests if not address.startswith(own)] == []
