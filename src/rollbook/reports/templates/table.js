// The viewer's table: which episodes pass its filters, in which order, and which are ticked.
const ROWS_SHOWN = 50;
const FILTERS = ["least", "most", "success", "split", "findings", "mark", "instruction"];

class EpisodeTable {
  constructor(valueOf, onChange) {
    Object.assign(this, { valueOf, rows: [], matching: [], ticked: new Set(), page: 0, sort: "episode", filled: new Set(["episode", "findings", "mark"]) });
    this.filters = byId("filters").elements;
    this.headings = [...byId("episodes").tHead.rows[0].cells];
    this.onChange = onChange;
    for (const heading of this.headings) {
      heading.onclick = () => this.change({ sort: (this.sort === heading.dataset.key ? "-" : "") + heading.dataset.key, page: 0 }, "sort");
      heading.onkeydown = (event) => void (event.key === "Enter" && heading.click());
    }
    byId("filters").oninput = (event) => this.change({ page: 0 }, event.target.matches("input") && event.target.name);
    byId("filters").onsubmit = () => false;
    byId("back").onclick = () => this.change({ page: this.page - 1 }, "page");
    byId("on").onclick = () => this.change({ page: this.page + 1 }, "page");
    byId("untick").onclick = () => this.change({ ticked: new Set() });
  }

  change(values, kind) {
    Object.assign(this, values);
    this.onChange(kind);
  }

  writeTo(query) {
    for (const name of FILTERS) if (this.filters[name].value) query.set(name, this.filters[name].value);
    if (this.sort !== "episode") query.set("sort", this.sort);
    if (this.page) query.set("page", this.page + 1);
    if (this.ticked.size) query.set("ticked", [...this.ticked].join(" "));
  }

  readFrom(query) {
    for (const name of ["split", "findings"]) this.offer(name, [query.get(name)]);
    for (const name of FILTERS) this.filters[name].value = query.get(name) ?? "";
    const isKnown = this.headings.some((heading) => heading.dataset.key === query.get("sort")?.replace(/^-/, ""));
    this.sort = isKnown ? query.get("sort") : "episode";
    this.page = Math.max((parseInt(query.get("page")) || 1) - 1, 0);
    this.ticked = new Set((query.get("ticked")?.match(/\d+/g) ?? []).map(Number).filter((number) => number < about.total));
  }

  offer(filter, names) {
    const known = new Set([...this.filters[filter].options].map((each) => each.value));
    for (const name of new Set(names)) if (name && !known.has(name)) this.filters[filter].add(new Option(name, name));
  }

  // Gives the test of a row. The filters are read once, since there may be a million rows.
  get passes() {
    const [least, most, success, split, findings, mark, words] = FILTERS.map((name) => this.filters[name].value);
    const has = (wanted, text) => !wanted || (wanted === "some" ? text : wanted === "none" ? !text : text.split(" ").includes(wanted));
    return (row) =>
      (!least || (row.readable && row.steps >= least)) &&
      (!most || (row.readable && row.steps <= most)) &&
      (!success || String(row.success) === success) &&
      (!split || row.split === split) &&
      has(findings, this.valueOf(row, "findings")) &&
      (mark === "not bad" ? this.valueOf(row, "mark") !== "bad" : has(mark, mark && this.valueOf(row, "mark"))) &&
      row.instruction.toLowerCase().includes(words.toLowerCase());
  }

  // Empty cells come last, either way.
  get compare() {
    const [key, sign] = this.sort.startsWith("-") ? [this.sort.slice(1), -1] : [this.sort, 1];
    const words = new Intl.Collator(undefined, { numeric: true });
    return (one, other) => {
      const [a, b] = [this.valueOf(one, key) ?? "", this.valueOf(other, key) ?? ""];
      const order = a === "" || b === "" ? (a === "") - (b === "") : sign * (typeof a === "string" || typeof b === "string" ? words.compare(a, b) : a - b);
      return order || one.episode - other.episode;
    };
  }

  // The next or the previous episode that passes, even from one that does not.
  neighbour(number, by) {
    const [own, compare] = [this.rows[number], this.compare];
    return own && this.matching[by > 0 ? "find" : "findLast"]((row) => by * compare(row, own) > 0)?.episode;
  }

  turnTo(number) {
    const place = this.matching.indexOf(this.rows[number]);
    if (place >= 0) this.page = Math.floor(place / ROWS_SHOWN);
  }

  update() {
    this.matching = this.rows.filter(this.passes).sort(this.compare);
    const isEmpty = (value, key) => (key === "readable" ? value : value === null || value === undefined || value === "");
    for (const { dataset: { key } } of this.headings) {
      if (!this.filled.has(key) && this.rows.some((row) => !isEmpty(this.valueOf(row, key), key))) this.filled.add(key);
    }
  }

  draw(caution) {
    const page = Math.max(Math.min(this.page, Math.ceil(this.matching.length / ROWS_SHOWN) - 1), 0);
    const [first, count] = [page * ROWS_SHOWN, this.matching.length];
    const shown = this.matching.slice(first, first + ROWS_SHOWN);
    if (!caution) this.page = page;
    for (const heading of this.headings) {
      heading.hidden = !this.filled.has(heading.dataset.key);
      heading.ariaSort = { [heading.dataset.key]: "ascending", [`-${heading.dataset.key}`]: "descending" }[this.sort] ?? null;
    }
    const focused = byId("episodes").contains(document.activeElement) && document.activeElement.id;
    byId("episodes").tBodies[0].replaceChildren(...shown.map((row) => this.line(row)));
    if (focused) byId(focused)?.focus({ preventScroll: true });
    const range = shown.length < count ? `; rows ${first + 1} to ${first + shown.length}` : "";
    byId("matching").textContent = `${count} of ${about.total} pass the filters${range}. ${caution}`.trim();
    [byId("back").disabled, byId("on").disabled] = [!first, first + ROWS_SHOWN >= count];
    byId("back").hidden = byId("on").hidden = !range;
    byId("untick").disabled = !this.ticked.size;
    fitTables();
  }

  line(row) {
    const line = make("tr", { ariaCurrent: row.episode === current ? "true" : null });
    const link = (number) => make("a", { href: `#episode-${number}`, textContent: number });
    for (const { hidden, className, dataset: { key } } of this.headings) {
      const value = this.valueOf(row, key) ?? "";
      const text = typeof value === "boolean" ? (value ? "yes" : "no") : value;
      const tone = { findings: "accepted", mark: value === "bad" ? "failed" : "passed" }[key] ?? "";
      line.append(make("td", { hidden, className: `${className} ${tone}` }, key === "nearest_episode" && value !== "" ? link(value) : text));
    }
    const box = make("input", { type: "checkbox", id: `tick-${row.episode}`, checked: this.ticked.has(row.episode), ariaLabel: `Select episode ${row.episode}` });
    box.onchange = () => (this.ticked[box.checked ? "add" : "delete"](row.episode), this.onChange("tick"));
    line.cells[0].replaceChildren(box, " ", link(row.episode));
    return line;
  }
}
