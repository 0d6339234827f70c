// The table with a row per call path. A row opens to show its distribution directly below.

// Among the priorities of the other columns: the small histograms are the first to go.
const SPARKLINE_PRIORITY = 100;

class TimerTable extends SortableTable {
  constructor(section, table, distributions) {
    super(section, table);
    this.addTitle({ title: "distribution", priority: SPARKLINE_PRIORITY }, "span");
    this.distributions = distributions;
    this.colours = table.columns.find((column) => column.title === "backend").cells.map(colourOf);
    // The figure's row, by the number of each row that is open.
    this.details = new Map();
  }

  fill() {
    super.fill();
    for (const row of this.details.keys()) this.drawDetail(row);
  }

  addRow(row, asTree) {
    const element = super.addRow(row, asTree);
    element.insertCell().append(sparkline(this.distributions[row], this.colours[row]));
    element.tabIndex = 0;
    element.dataset.row = row;
    element.ariaExpanded = this.details.has(row);
    element.onclick = () => this.toggle(row, element);
    element.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      element.click();
    };
    if (this.details.has(row)) element.after(this.details.get(row));
    return element;
  }

  toggle(row, element) {
    element.ariaExpanded = !this.details.has(row);
    if (this.details.has(row)) {
      this.details.get(row).remove();
      this.details.delete(row);
      return;
    }
    const detail = document.getElementById("detail").content.firstElementChild.cloneNode(true);
    detail.cells[0].colSpan = this.priorities.length;
    detail.querySelector("p").textContent = distributionCaption(this.distributions[row]);
    this.details.set(row, detail);
    element.after(detail);
    this.drawDetail(row);
    detail.querySelector("figure").scrollIntoView({ block: "nearest" });
  }

  // Opens a row, wherever the filter, the order or the limit has put it.
  reveal(row) {
    this.filter.value = "";
    this.fill();
    while (!this.elementOf(row)) this.moreRows.click();
    const element = this.elementOf(row);
    if (!this.details.has(row)) this.toggle(row, element);
    element.scrollIntoView({ block: "center" });
    element.focus({ preventScroll: true });
  }

  elementOf(row) {
    return this.body.querySelector(`[data-row="${row}"]`);
  }

  drawDetail(row) {
    const chart = this.details.get(row).querySelector(".chart");
    const distribution = this.distributions[row];
    if (chart.isConnected && distribution.counts.length) drawDistribution(chart, distribution, this.colours[row]);
  }
}
