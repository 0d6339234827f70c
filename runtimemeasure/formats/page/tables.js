// A table that sorts, filters, and shows as many columns as fit.

// Only some rows are in the document at first, which keeps a table of 10,000 names quick.
const FIRST_ROWS = 50;
const ROWS_WITHOUT_FILTER = 15;
// "layer 2" comes before "layer 10".
const NATURAL_ORDER = new Intl.Collator(undefined, { numeric: true });

const outOf = (part, whole) => `${part.toLocaleString()} of ${whole.toLocaleString()}`;
const searchable = (text) => text.normalize("NFKC").toLowerCase();

function addCell(row, tag, text, isWords) {
  const cell = row.appendChild(document.createElement(tag));
  cell.textContent = text;
  cell.classList.toggle("words", isWords);
  cell.classList.toggle("name", cell === row.firstChild);
  return cell;
}

function fullPaths({ names, depths }) {
  const ancestors = [];
  return names.map((name, row) => {
    const depth = depths[row];
    return (ancestors[depth] = depth ? `${ancestors[depth - 1]} / ${name}` : name);
  });
}

// What is absent goes last in either direction.
function comparing({ cells, values }, direction) {
  if (!values) return (a, b) => !cells[a] - !cells[b] || direction * NATURAL_ORDER.compare(cells[a], cells[b]);
  return (a, b) => isNaN(values[a]) - isNaN(values[b]) || direction * (values[a] - values[b]) || 0;
}

// The columns to leave out to save `excess` pixels: the highest priority number first, then from the right.
function columnsToHide(priorities, widths, excess) {
  const order = [...priorities.keys()].slice(1).sort((a, b) => priorities[b] - priorities[a] || b - a);
  const hidden = new Set();
  for (const column of order.slice(0, -1)) {
    if (excess <= 0) break;
    hidden.add(column);
    excess -= widths[column];
  }
  return hidden;
}

// The room to add after the last column, so that scrolling to the end leaves no figure half under the names.
function slackAfter(widths, excess) {
  let scrolled = 0;
  for (const width of widths.slice(1, -1)) if (scrolled < excess) scrolled += width;
  return Math.max(0, scrolled - excess);
}

class SortableTable {
  constructor(section, table) {
    this.table = table;
    this.paths = fullPaths(table);
    this.frame = section.querySelector(".frame");
    this.body = section.querySelector("tbody");
    this.titles = section.querySelector("thead").insertRow();
    this.filter = section.querySelector("input");
    this.matches = section.querySelector(".matches");
    this.moreRows = section.querySelector(".more-rows");
    this.moreColumns = section.querySelector(".more-columns");
    this.priorities = [];
    this.limit = FIRST_ROWS;
    this.compare = null;
    this.wantsAllColumns = false;

    for (const column of [{ title: table.title, cells: this.paths }, ...table.columns]) {
      const title = this.addTitle(column, "button");
      title.onclick = () => this.sortBy(column, title);
    }
    this.filter.hidden = table.names.length <= ROWS_WITHOUT_FILTER;
    this.filter.oninput = () => this.fill();
    this.moreRows.onclick = () => {
      this.limit *= 4;
      this.fill();
    };
    this.moreColumns.onclick = () => {
      this.wantsAllColumns = !this.wantsAllColumns;
      this.fitColumns();
      this.frame.scrollIntoView({ block: "nearest" });
    };
  }

  addTitle({ title, cells, values, priority }, tag) {
    const cell = addCell(this.titles, "th", "", Boolean(cells && !values));
    cell.appendChild(document.createElement(tag)).textContent = title;
    this.priorities.push(priority);
    return cell;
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
    const words = searchable(this.filter.value).match(/\S+/g) ?? [];
    const hasWords = (row) => words.every((word) => searchable(this.paths[row]).includes(word));
    const rows = [...this.paths.keys()].filter(hasWords);
    if (this.compare) rows.sort(this.compare);
    const asTree = !words.length && !this.compare;
    const shown = isOnPaper() ? rows : rows.slice(0, this.limit);
    this.body.replaceChildren();
    for (const row of shown) this.addRow(row, asTree);
    this.matches.textContent = words.length ? this.describeMatches(rows.length) : "";
    this.moreRows.hidden = rows.length === shown.length;
    this.moreRows.textContent = `Show more than ${outOf(shown.length, rows.length)} rows`;
    this.fitColumns();
  }

  describeMatches(count) {
    const wanted = `\u201c${this.filter.value.trim()}\u201d`;
    if (!count) return `No row matches ${wanted}.`;
    return `Rows that match ${wanted}: ${outOf(count, this.paths.length)}.`;
  }

  addRow(row, asTree) {
    const { names, depths, columns } = this.table;
    const element = this.body.appendChild(document.createElement("tr"));
    const name = addCell(element, "td", asTree ? names[row] : this.paths[row], true);
    name.title = this.paths[row];
    if (asTree) name.style.setProperty("--depth", depths[row]);
    for (const column of columns) addCell(element, "td", column.cells[row], !column.values);
    return element;
  }

  // Whole columns are left out, so that no number is cut.
  fitColumns() {
    const widths = this.narrowestWidths();
    const excess = widths.reduce((sum, width) => sum + width) - this.frame.offsetWidth;
    const hidden = isOnPaper() ? new Set() : columnsToHide(this.priorities, widths, excess);
    this.frame.classList.toggle("scrolls", this.wantsAllColumns && hidden.size > 0);
    this.frame.style.setProperty("--names", `${widths[0]}px`);
    this.frame.style.setProperty("--slack", `${slackAfter(widths, excess)}px`);
    if (!this.wantsAllColumns) this.hideColumns(hidden);
    this.moreColumns.hidden = !hidden.size;
    this.moreColumns.textContent = this.wantsAllColumns
      ? "Show the columns that fit"
      : `Show ${hidden.size} more ${hidden.size === 1 ? "column" : "columns"}`;
  }

  // Leaves every column shown.
  narrowestWidths() {
    const table = this.body.parentElement;
    this.hideColumns(new Set());
    table.classList.add("narrowest");
    const widths = [...this.titles.cells].map((cell) => cell.getBoundingClientRect().width);
    table.classList.remove("narrowest");
    return widths;
  }

  hideColumns(hidden) {
    for (const row of [this.titles, ...this.body.rows]) {
      [...row.cells].forEach((cell, column) => (cell.hidden = hidden.has(column)));
    }
  }
}
