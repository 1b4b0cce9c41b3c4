import pytest

from tests.browser.driver import Dashboard, chromium


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def context(browser):
    """One for all tests, so that Streamlit's scripts are fetched and compiled once for each server."""
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        yield context


@pytest.fixture
def visit(context):
    """Opens a tab on a server. After the test, no tab may have asked any other origin for anything."""
    tabs = []

    def visit(url):
        tabs.append(Dashboard(context.new_page(), url))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.close()
        own = (f"{tab.url}/", f"{tab.url.replace('http', 'ws')}/", f"blob:{tab.url}/", "data:")
        assert [address for address in tab.requests if not address.startswith(own)] == []
