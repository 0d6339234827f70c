// Only some rows are in the document at a time, which keeps a table of 10,000 names quick.
const ROWS_AT_A_TIME = 250;
const ROWS_WITHOUT_FILTER = 15;
const DEEPEST_INDENT = 16;

function addCell(row, tag, text, isWords) {
  const cell = row.appendChild(document.createElement(tag));
  cell.textContent = text;
  cell.classList.toggle("words", isWords);
  return cell;
}

function fullPaths({ names, depths }) {
  const ancestors = [];
  return names.map((name, row) => {
    const depth = depths[row];
    return (ancestors[depth] = depth ? `${ancestors[depth - 1]} / ${name}` : name);
  });
}

function comparing({ cells, values }, direction) {
  if (!values) return (a, b) => direction * cells[a].localeCompare(cells[b]);
  // Absent figures go last in either direction.
  return (a, b) => isNaN(values[a]) - isNaN(values[b]) || direction * (values[a] - values[b]) || 0;
}

function sparkline({ counts }, colour) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  const tallest = Math.max(...counts);
  const heights = counts.map((count) => (count ? Math.max(count / tallest, 0.08) : 0));
  svg.setAttribute("viewBox", `0 -1 ${Math.max(counts.length, 12)} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", `M0 0${heights.map((height) => `V${-height}h1`).join("")}V0`);
  path.setAttribute("fill", colour);
  return svg;
}

class SortableTable {
  constructor(section, table) {
    this.table = table;
    this.paths = fullPaths(table);
    this.body = section.querySelector("tbody");
    this.titles = section.querySelector("thead").insertRow();
    this.filter = section.querySelector("input");
    this.more = section.querySelector(".more");
    this.limit = ROWS_AT_A_TIME;
    this.compare = null;

    for (const column of [{ title: table.title, cells: this.paths }, ...table.columns]) {
      const title = addCell(this.titles, "th", "", !column.values);
      title.appendChild(document.createElement("button")).textContent = column.title;
      title.onclick = () => this.sortBy(column, title);
    }
    this.filter.hidden = table.names.length <= ROWS_WITHOUT_FILTER;
    this.filter.oninput = () => this.fill();
    this.more.onclick = () => {
      this.limit *= 2;
      this.fill();
    };
  }

  // Figures go largest first and words from A; a second click reverses, and a third brings the tree back.
  sortBy(column, title) {
    const orders = column.values ? ["descending", "ascending"] : ["ascending", "descending"];
    const order = orders[orders.indexOf(title.getAttribute("aria-sort")) + 1];
    for (const other of this.titles.cells) other.removeAttribute("aria-sort");
    if (order) title.setAttribute("aria-sort", order);
    this.compare = order && comparing(column, order === "ascending" ? 1 : -1);
    this.fill();
  }

  fill() {
    const wanted = this.filter.value.toLowerCase();
    const rows = [...this.paths.keys()].filter((row) => this.paths[row].toLowerCase().includes(wanted));
    if (this.compare) rows.sort(this.compare);
    const asTree = !wanted && !this.compare;
    this.body.replaceChildren(...rows.slice(0, this.limit).map((row) => this.makeRow(row, asTree)));
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more than ${this.limit.toLocaleString()} of ${rows.length.toLocaleString()} rows`;
  }

  makeRow(row, asTree) {
    const { names, depths, columns } = this.table;
    const element = document.createElement("tr");
    const name = addCell(element, "td", asTree ? names[row] : this.paths[row], true);
    name.title = this.paths[row];
    if (asTree) name.style.paddingLeft = `${7 + 16 * Math.min(depths[row], DEEPEST_INDENT)}px`;
    for (const column of columns) addCell(element, "td", column.cells[row], !column.values);
    return element;
  }
}

// The table with a row per call path, which also chooses the distribution that is drawn.
class TimerTable extends SortableTable {
  constructor(section, table) {
    super(section, table);
    addCell(this.titles, "th", "distribution", false);
    const column = (title) => table.columns.find((candidate) => candidate.title === title);
    this.backends = column("backend").cells;
    const counts = column("count").values;
    const totals = column("total").values;
    // Start with the longest timer that has more than one run.
    const interest = counts.map((count, row) => (count > 1 ? totals[row] : count - 2));
    this.choose(interest.reduce((best, value, row) => (value > interest[best] ? row : best), 0));
  }

  choose(row) {
    this.chosen = row;
    drawDistribution(this.paths[row], this.backends[row], REPORT.distributions[row]);
  }

  makeRow(row, asTree) {
    const element = super.makeRow(row, asTree);
    element.insertCell().append(sparkline(REPORT.distributions[row], colourOf(this.backends[row])));
    element.classList.toggle("chosen", row === this.chosen);
    element.tabIndex = 0;
    element.onfocus = () => {
      for (const other of this.body.rows) other.classList.toggle("chosen", other === element);
      this.choose(row);
    };
    return element;
  }
}

REPORT.tables.forEach((table, index) => {
  const section = document.getElementById(`table-${index}`);
  new (section.classList.contains("timers") ? TimerTable : SortableTable)(section, table).fill();
});
