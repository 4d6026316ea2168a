// A table that sorts all of its rows, shows them a page at a time, and gives them as a file.

const PAGE_ROWS = 10;
const NARROW_COLUMNS = 3; // A table with more is laid out otherwise on a phone.
const COLLATOR = new Intl.Collator("en", { numeric: true });
// What a spreadsheet would run as a formula, as in shoal's own CSV.
const FORMULA = /^(?![-+]\d+(\.\d+)?$)'*[=+\-@\t\r]/;

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = FORMULA.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]|^[#\s]|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

class Table {
  page = 0;
  order = null;

  constructor(id) {
    this.id = id;
    $(id).addEventListener("click", ({ target }) => this.act(target.closest("button")?.dataset ?? {}));
    $(id).addEventListener("change", ({ target }) => this.act({ page: Math.floor(target.value) - 1 }));
  }

  /**
   * A column has a `title`, a row's `value` to sort by, and perhaps a row's `cell` to show and its
   * `fields` in the file. Unless the viewer sorts them, the rows stay in the order given.
   */
  fill({ columns, rows, key, empty, notes = [] }) {
    Object.assign(this, { columns: columns.filter(Boolean), rows, key, empty, notes });
    this.sort();
    this.draw();
  }

  act({ page, sort, download }) {
    if (download) return this.download();
    if (sort) {
      const textual = typeof this.columns.find(({ title }) => title === sort).value(this.rows[0]) === "string";
      this.order = { title: sort, sign: this.order?.title === sort ? -this.order.sign : textual ? 1 : -1 };
      this.sort();
    }
    if (sort || page !== undefined) {
      this.page = sort ? 0 : Number(page);
      this.draw();
    }
  }

  sort() {
    const column = this.columns.find(({ title }) => title === this.order?.title);
    if (!column) return;
    const compare = (a, b) => (typeof a === "string" ? COLLATOR.compare(a, b) : (a > b) - (a < b));
    const valued = this.rows.map((row) => [column.value(row), row]);
    valued.sort(([a], [b]) => (a === null) - (b === null) || (a !== null && this.order.sign * compare(a, b)));
    this.rows = valued.map(([, row]) => row);
  }

  draw() {
    const { columns, rows } = this;
    if (!rows.length) return show(this.id, element("p", { class: "empty" }, this.empty), note(...this.notes));
    const pages = Math.ceil(rows.length / PAGE_ROWS);
    const page = (this.page = Math.max(0, Math.min(this.page, pages - 1)));
    const heading = ({ title }) => {
      const order = this.order?.title === title && (this.order.sign > 0 ? "ascending" : "descending");
      return element("th", { "aria-sort": order }, element("button", { "data-sort": title }, title));
    };
    const cell = (row) => (column) => element("td", { "data-title": column.title }, (column.cell ?? column.value)(row));
    const line = (row) => element("tr", { "data-key": this.key(row) }, columns.map(cell(row)));
    const turn = (text, label, to) =>
      element("button", { "data-page": to, "aria-label": label, "aria-disabled": String(to < 0 || to >= pages) }, text);
    const pager = pages > 1 && [
      turn("‹", "Previous page", page - 1),
      element("input", { type: "number", min: 1, max: pages, value: page + 1, "aria-label": "Page" }),
      `of ${whole(pages)}`,
      turn("›", "Next page", page + 1),
    ];
    show(
      this.id,
      element(
        "table",
        { class: columns.length > NARROW_COLUMNS && "wide" },
        element("thead", {}, element("tr", {}, columns.map(heading))),
        element("tbody", {}, rows.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map(line)),
      ),
      element(
        "div",
        { class: "pager" },
        pager,
        element("button", { class: "link download", "data-download": "csv" }, `Download ${counted(rows.length, "row")}`),
      ),
      note(...this.notes),
    );
  }

  download() {
    const fields = (row) => ({ title, value, fields }) => fields?.(row) ?? { [title.toLowerCase()]: value(row) };
    const records = this.rows.map((row) => Object.assign({}, ...this.columns.map(fields(row))));
    const lines = [Object.keys(records[0]), ...records.map(Object.values)].map((cells) => `${cells.map(csvCell)}\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
    element("a", { href, download: `${this.id}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), MINUTE * 1000);
  }
}
