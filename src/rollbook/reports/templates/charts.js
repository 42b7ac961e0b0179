// A chart for each chosen dimension of an episode, with the observation that an action drives.
const CHARTS_AT_FIRST = 8;
const CHART_HEIGHT = 1000; // in its own units, in which a step is 1 wide
const MOST_POINTS = 4000;

const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const brief = (value) => String(Number(value.toPrecision(Math.abs(value) < 1e4 ? 4 : 12)));

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 0];
}

// Leaves a gap where a value is not finite. Of a long line it draws each stretch's extremes.
function pathOf(values, [low, high]) {
  const stride = Math.ceil(values.length / MOST_POINTS);
  const height = (value) => Math.round(CHART_HEIGHT * (high > low ? (high / 2 - value / 2) / (high / 2 - low / 2) : 0.5));
  let [path, isDown] = ["", false];
  for (let step = 0; step < values.length; step += stride) {
    const some = values.slice(step, step + stride).filter(Number.isFinite);
    for (const value of some.length > 1 ? extent(some) : some) {
      path += isDown ? `L${step} ${height(value)}` : `M${step} ${height(value)}h0`;
      isDown = true;
    }
    isDown = some.length > 0;
  }
  return path;
}

class Charts {
  constructor(root, last, onChoice) {
    Object.assign(this, JSON.parse(root.querySelector("script").textContent), { root, last, onChoice, step: 0, chosen: null });
    this.byId = new Map(this.dimensions.map((each) => [each.id, each]));
    for (const each of this.dimensions) each.label = each.name ? `${each.id} ${each.name}` : each.id;
    this.search = root.querySelector("[type=search]");
    this.search.oninput = () => this.narrow();
    this.search.onkeydown = (event) => void (event.key === "Enter" && this.search.value && this.choose(this.matching()));
    root.querySelector(".only").onclick = () => this.choose(this.matching());
    root.querySelector(".none").onclick = () => this.choose([]);
    root.querySelector(".usual").onclick = () => this.choose(null);
    this.buildPicker();
    this.draw();
  }

  read(dimension) {
    dimension.texts ??= dimension.values.split(" ");
    dimension.numbers ??= dimension.texts.map(Number);
    return dimension;
  }

  // Until the user chooses: the dimensions with findings, the actions that move most, the reward.
  get shown() {
    if (this.chosen) return this.chosen.filter((id) => this.byId.has(id));
    const travel = (each) => extent(this.read(each).numbers).reduce((low, high) => high - low);
    const actions = this.dimensions.filter((each) => each.field === "action");
    const first = actions.length ? actions : this.dimensions;
    const liveliest = first.map((each) => [travel(each), each]).sort((a, b) => b[0] - a[0]).slice(0, CHARTS_AT_FIRST).map(([, each]) => each);
    const usual = this.dimensions.filter((each) => liveliest.includes(each) || (each.id === "reward[0]" && travel(each)));
    const faulty = this.faults.map(({ id }) => this.chartOf(id)).filter(Boolean);
    return [...new Set([...faulty, ...usual.map((each) => each.id)])];
  }

  // An observation that an action drives is best seen in that action's chart.
  chartOf(id) {
    return this.dimensions.find((each) => each.partner === id && !each.isChange)?.id ?? this.byId.get(id)?.id;
  }

  choose(ids, { isQuiet = false } = {}) {
    this.chosen = ids;
    this.draw();
    if (!isQuiet) this.onChoice();
  }

  reveal(id) {
    const chart = this.chartOf(id);
    if (chart && !this.shown.includes(id) && !this.shown.includes(chart)) this.choose([chart, ...this.shown]);
  }

  named() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    return this.dimensions.filter((each) => words.every((word) => each.label.toLowerCase().includes(word)));
  }

  matching() {
    const named = this.named();
    const drawnAnyway = new Set(named.filter((each) => !each.isChange).map((each) => each.partner));
    return named.map((each) => each.id).filter((id) => !drawnAnyway.has(id));
  }

  buildPicker() {
    const groups = new Map();
    for (const each of this.dimensions) {
      const rest = this.leftOut[each.field] ? `, without its other ${this.leftOut[each.field]} dimensions` : "";
      if (!groups.has(each.field)) groups.set(each.field, make("fieldset", {}, make("legend", { textContent: each.field + rest })));
      each.box = make("input", { type: "checkbox", ariaLabel: each.label });
      each.box.onchange = () => this.choose(each.box.checked ? [...this.shown, each.id] : this.shown.filter((id) => id !== each.id));
      groups.get(each.field).append(make("label", {}, each.box, each.name || each.id.slice(each.field.length)));
    }
    this.root.querySelector(".choices").replaceChildren(...groups.values());
  }

  narrow() {
    const named = new Set(this.named());
    this.root.querySelector(".picker").open = true;
    for (const each of this.dimensions) each.box.parentNode.hidden = !named.has(each);
    for (const group of this.root.querySelectorAll("fieldset")) group.hidden = !group.querySelector("label:not([hidden])");
    this.root.querySelector(".only").disabled = !named.size;
  }

  draw() {
    const shown = this.shown;
    this.readouts = [];
    for (const each of this.dimensions) each.box.checked = shown.includes(each.id);
    this.root.querySelector(".picker summary").textContent = `${shown.length} of ${this.dimensions.length} dimensions charted`;
    this.root.querySelector(".charts").replaceChildren(...shown.map((id) => this.chart(this.read(this.byId.get(id)))));
    this.show(this.step);
  }

  linesOf(dimension) {
    const partner = this.byId.has(dimension.partner) && this.read(this.byId.get(dimension.partner));
    if (!partner || !dimension.isChange) return partner ? [dimension, partner] : [dimension];
    const numbers = partner.numbers.slice(1).map((value, step) => value - partner.numbers[step]);
    return [dimension, { id: partner.id, label: `change of ${partner.label}`, numbers, texts: numbers.map(brief) }];
  }

  // Two lines share an axis, unless that would flatten one. Then the second's is on the right.
  chart(dimension) {
    const lines = this.linesOf(dimension);
    let axes = lines.map((line) => extent(line.numbers));
    const both = extent(axes.flat());
    const isShared = axes.every(([low, high]) => low === high || high - low > (both[1] - both[0]) / 4);
    if (isShared) axes = axes.map(() => both);
    const marks = (steps, kind) => steps.map((step) => `<path class="${kind}" d="M${Number(step)} 0v${CHART_HEIGHT}"/>`).join("");
    const faults = this.faults.filter(({ id, step }) => step !== null && (!this.byId.has(id) || lines.some((line) => line.id === id)));
    const plot = make("div", { className: "plot", role: "img", ariaLabel: `${dimension.label} by step` });
    plot.innerHTML = `<svg viewBox="0 0 ${this.last || 1} ${CHART_HEIGHT}" preserveAspectRatio="none">
      ${marks(this.keyframes, "keyframe")}${marks(faults.map(({ step }) => step), "fault")}
      ${lines.map((line, n) => `<path class="line-${n}" d="${pathOf(line.numbers, axes[n])}"/>`).join("")}</svg><i class="cursor"></i>`;
    const levels = (n) => make("div", { className: `levels ${isShared ? "" : `line-${n}`}` }, ...axes[n].toReversed().map((value) => make("span", { textContent: brief(value) })));
    const legend = lines.map((line, n) => {
      this.readouts.push([make("b"), line.texts]);
      return make("span", { className: "reading" }, make("i", { className: `line-${n}` }), make("span", { textContent: line.label }), this.readouts.at(-1)[0]);
    });
    const steps = make("div", { className: "steps" }, ...["0", "step", this.last].map((text) => make("span", { textContent: text })));
    return make("figure", { className: "chart" }, make("figcaption", {}, ...legend), levels(0), plot, isShared ? "" : levels(1), steps);
  }

  show(step) {
    this.step = step;
    for (const [readout, texts] of this.readouts) readout.textContent = texts[step] ?? "–";
  }
}
