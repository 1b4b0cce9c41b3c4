// A plain link would load the whole application again. Streamlit follows the browser's history, so a link inside
// the dashboard only has to add an entry to it. A click anywhere in a table row follows the row's first link.
if (!window.trtscopeFollow) {
  window.trtscopeFollow = (address) => {
    if (address.pathname !== location.pathname) document.querySelector("[data-testid=stMain]").scrollTo(0, 0);
    history.pushState({}, "", address.href);
    dispatchEvent(new PopStateEvent("popstate"));
  };
  document.addEventListener("click", (event) => {
    if (event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    const row = getSelection().isCollapsed ? event.target.closest("tr.ts-opens") : null;
    const link = event.target.closest("a.ts-link") ?? row?.querySelector("a.ts-link");
    if (!link) return;
    event.preventDefault();
    trtscopeFollow(link);
  });
}
