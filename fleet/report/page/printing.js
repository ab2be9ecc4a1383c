// On paper nothing is folded, and each node that has a finding is shown.

// A copy is only a picture, and must not take the original's ids. Those inside a chart are new at each drawing.
function stillCopy(part) {
  const copy = part.cloneNode(true);
  const chosen = all("select", part).map((select) => (select.hidden ? "" : `· ${select.selectedOptions[0].text}`));
  all("select", copy).forEach((select, n) => select.replaceWith(chosen[n]));
  for (const one of [copy, ...all("[id]:not(svg, svg *)", copy)]) one.removeAttribute("id");
  return copy;
}

// Paper cannot scroll, so a table that is too wide shrinks. All are measured first, which lays the page out only once.
function fitTables() {
  const shares = all(".scroll > table").map((table) => [table, table.parentElement.clientWidth / table.offsetWidth]);
  for (const [table, share] of shares) if (share < 0.995) table.style.zoom = share;
}

// `show` draws each of the `views` in turn, and `showAgain` restores the reader's own.
function preparePrinting(views, show, showAgain) {
  let folded = [];
  let copies = [];

  function fitTo(paper) {
    document.documentElement.classList.toggle("paper", paper);
    for (const part of folded) part.open = paper;
    drawUnfolded();
    all(".js-plotly-plot").forEach(fitPlot);
  }

  addEventListener("beforeprint", () => {
    if (document.documentElement.matches(".paper")) return;
    folded = all("details:not([open], .screen)");
    fitTo(true);
    copies = views.map((view) => {
      show(view);
      return stillCopy(byId("node"));
    });
    byId("node")?.before(...copies);
    fitTables();
    if (copies.length) byId("node").classList.add("screen");
    else showAgain();
  });

  addEventListener("afterprint", () => {
    for (const copy of copies) copy.remove();
    byId("node")?.classList.remove("screen");
    fitTo(false);
    for (const table of all("table")) table.style.zoom = "";
    showAgain();
  });
}
