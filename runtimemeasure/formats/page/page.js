// Lays the page out, and again whenever its width or its colours change.

const isOnPaper = () => document.documentElement.classList.contains("paper");

const tables = REPORT.tables.map((table, index) => {
  const section = document.getElementById(`table-${index}`);
  if (section.classList.contains("timers")) return new TimerTable(section, table, REPORT.distributions);
  return new SortableTable(section, table);
});
let laidOutWidth;

function layOut() {
  laidOutWidth = document.body.clientWidth;
  for (const table of tables) table.fill();
  drawCharts(REPORT);
}

function setPaper(isPaper) {
  document.documentElement.classList.toggle("paper", isPaper);
  layOut();
}

document.querySelectorAll(".findings li").forEach((item, index) => {
  const row = REPORT.finding_rows[index];
  if (row === null) return;
  item.querySelector("a").onclick = (event) => {
    event.preventDefault();
    tables[0].reveal(row);
  };
});
if (REPORT.slowest_steps.length) listSlowestSteps(document.getElementById("slowest"), REPORT.slowest_steps);

// A phone changes its height whenever the address bar slides away, which must not undo a zoom.
addEventListener("resize", () => document.body.clientWidth !== laidOutWidth && layOut());
addEventListener("beforeprint", () => setPaper(true));
addEventListener("afterprint", () => setPaper(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", layOut);
layOut();
