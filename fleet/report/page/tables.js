// Tables that can be sorted and searched. A long one shows its first rows until it is asked for the rest.

const BADGES = ["FAIL", "WRONG", "ERROR", "WARN", "INCOMPLETE", "UNTESTED", "SKIPPED", "BUSY", "PASS"]; // the worst first
const MULTIPLES = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, kW: 1000 };
const FIRST_ROWS = 20;
const LEAST_ROWS_TO_SEARCH = 9;
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true }); // node-2 comes before node-10

// Returns a number for a figure or a verdict, the text for other words, and null for an empty cell.
function sortKey(text) {
  if (["", "-"].includes(text)) return null;
  if (BADGES.includes(text.toUpperCase())) return BADGES.indexOf(text.toUpperCase());
  const figure = text.match(/^([+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?)(?:$|[%x×]| (\w*))/);
  return figure ? Number(figure[1].replaceAll(",", "")) * (MULTIPLES[figure[2]] ?? 1) : text;
}

// Figures come before words, and empty cells last, in either direction.
function compareKeys(a, b, direction) {
  const kind = (key) => ["number", "string", "object"].indexOf(typeof key);
  if (kind(a) !== kind(b) || a === null) return kind(a) - kind(b);
  return direction * (typeof a === "number" ? a - b : NATURAL_ORDER.compare(a, b));
}

// A heading sorts upwards, then downwards, and then restores the first order.
function makeSortable(table, afterwards) {
  const [rows, headings] = [[...table.tBodies[0].rows], all("th", table)];
  headings.forEach((heading, column) => {
    if (!heading.textContent || rows.length < 2) return;
    const sort = element("button", "", heading.textContent);
    heading.replaceChildren(sort);
    sort.onclick = () => {
      const order = { null: "ascending", ascending: "descending", descending: null }[heading.ariaSort];
      for (const other of headings) other.ariaSort = other === heading ? order : null;
      const keyed = rows.map((row) => ({ row, key: sortKey(row.cells[column].textContent) }));
      if (order) keyed.sort((a, b) => compareKeys(a.key, b.key, order === "ascending" ? 1 : -1));
      table.tBodies[0].append(...keyed.map(({ row }) => row));
      afterwards();
    };
  });
}

// A row that continues the one above leaves its first cell empty. It must keep its name when it is sorted or found.
function repeatNames(rows) {
  let name = "";
  for (const { cells: [cell] } of rows) {
    if (cell.textContent) name = cell.textContent;
    else cell.append(element("span", "repeated", name));
  }
}

// `holder` is the element around a table. A table with a `hint` can be searched however short it is.
function equipTable(holder, { hint, firstRows = FIRST_ROWS } = {}) {
  const table = holder.firstElementChild;
  const { rows } = table.tBodies[0];
  for (const cell of all("td", table)) if (BADGES.includes(cell.textContent)) cell.replaceChildren(badge(cell.textContent));
  if (table.rows[0].cells[0]?.textContent) repeatNames(rows);
  const label = hint ?? "Search this table";
  const search = Object.assign(element("input", ""), { type: "search", placeholder: label, ariaLabel: label, oninput: showRows });
  const count = Object.assign(element("span", "note"), { role: "status" });
  const more = element("button", "more");
  let whole = false;
  more.onclick = () => {
    whole = !whole;
    showRows();
  };

  function showRows() {
    const words = search.value.toLowerCase().match(/\S+/g) ?? [];
    let found = 0;
    for (const row of [...rows]) {
      const text = words.length ? [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase() : "";
      row.hidden = !words.every((word) => text.includes(word));
      row.classList.toggle("beyond", !row.hidden && ++found > firstRows && !whole);
    }
    count.textContent = words.length ? `${found} of ${rows.length} rows match “${search.value.trim()}”.` : "";
    more.textContent = whole ? `Show the first ${firstRows} rows` : `Show all ${found.toLocaleString("en")} rows`;
    more.hidden = found <= firstRows;
  }

  makeSortable(table, showRows);
  if (hint || rows.length >= LEAST_ROWS_TO_SEARCH) holder.before(element("div", "search", search, count));
  holder.after(more);
  showRows();
}

// A row is a list of cells, or their texts joined by tabs.
function drawTable({ title, columns, words, rows, note }, options) {
  const cell = (tag, content, n) => element(tag, words.includes(columns[n]) ? "words" : "", content);
  const line = (tag, cells) => element("tr", "", ...cells.map((content, n) => cell(tag, content, n)));
  const head = element("thead", "", line("th", columns));
  const body = element("tbody", "", ...rows.map((row) => line("td", Array.isArray(row) ? row : row.split("\t"))));
  const holder = element("div", "scroll", element("table", "", head, body));
  const made = element("div", "", title ? element("h3", "", title) : null, holder, note ? element("p", "note", note) : null);
  equipTable(holder, options);
  return made;
}
