// Draws each `.ts-chart` from the figure that it carries. Streamlit's own chart element draws a figure three times.
if (!window.trtscopeDrawsCharts) {
  window.trtscopeDrawsCharts = true;
  const config = {
    displaylogo: false,
    modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { filename: "trtscope", scale: 2 },
  };

  // Loading takes most of a second, so the first page does it even with no chart. The HTML report brings it along.
  const plotlyLoaded =
    window.Plotly ??
    new Promise((done) => {
      const script = Object.assign(document.createElement("script"), { src: "./plotly.js" });
      script.onload = script.onerror = done;
      document.head.append(script);
    });

  const draw = async (chart) => {
    await Plotly.newPlot(chart, { ...JSON.parse(chart.dataset.figure), config });
    chart.on("plotly_click", ({ points }) => {
      const id = points[0].customdata?.[0];
      if (!id || !chart.dataset.opens) return;
      const address = new URL(chart.dataset.opens, location);
      address.searchParams.set("id", id);
      trtscopeFollow(address);
    });
  };

  // It also reports a chart's first size, and a size of zero when the chart has left the page.
  const sizes = new ResizeObserver(async (entries) => {
    await plotlyLoaded;
    for (const { target: chart } of entries) {
      if (!chart.isConnected) sizes.unobserve(chart);
      else if (!window.Plotly) chart.textContent = "The chart's script could not be loaded. Reload the page.";
      else if (chart.clientWidth) chart.data ? Plotly.Plots.resize(chart) : draw(chart);
    }
  });

  const watch = () => {
    for (const chart of document.querySelectorAll(".ts-chart:not([data-watched])")) {
      chart.dataset.watched = "";
      sizes.observe(chart);
    }
  };
  new MutationObserver(watch).observe(document.body, { childList: true, subtree: true });
  watch();
}
