const ROWS_SHOWN = 50;
const byId = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const about = JSON.parse(byId("about").textContent);
const filters = byId("filters").elements;
const [rows, ticked] = [[], new Set()];
let [matching, first, order, current, state] = [[], 0, { key: "episode", sign: 1 }, about.first, { findings: {}, failed: [] }];

const checksOf = (row) => state.findings[row.episode] ?? "";
const valueOf = (row, key) => (key === "findings" ? checksOf(row) : row[key]);

function matches(row) {
  const [least, most, success, split, findings, words] = ["least", "most", "success", "split", "findings", "instruction"].map((name) => filters[name].value);
  const checks = checksOf(row);
  return (
    (!least || (row.readable && row.steps >= least)) &&
    (!most || (row.readable && row.steps <= most)) &&
    (!success || String(row.success) === success) &&
    (!split || row.split === split) &&
    (!findings || (findings === "+" ? checks : findings === "-" ? !checks : checks.split(" ").includes(findings))) &&
    row.instruction.toLowerCase().includes(words.toLowerCase())
  );
}

function compare(one, other) {
  const [a, b] = [valueOf(one, order.key), valueOf(other, order.key)];
  if (a === null || b === null) return (a === null) - (b === null);
  return order.sign * (typeof a === "string" || typeof b === "string" ? String(a).localeCompare(b, undefined, { numeric: true }) : a - b);
}

function tableRow(row) {
  const line = make("tr", { ariaCurrent: row.episode === current ? "true" : null });
  for (const heading of byId("episodes").tHead.rows[0].cells) {
    const value = valueOf(row, heading.dataset.key);
    line.append(make("td", { textContent: typeof value === "boolean" ? (value ? "yes" : "no") : (value ?? "–"), className: { instruction: "prose", findings: "failed" }[heading.dataset.key] ?? "" }));
  }
  const box = make("input", { type: "checkbox", checked: ticked.has(row.episode), ariaLabel: `Select episode ${row.episode}` });
  box.onchange = () => (box.checked ? ticked.add(row.episode) : ticked.delete(row.episode), writeEntry());
  line.cells[0].replaceChildren(box, " ", make("a", { href: `#episode-${row.episode}`, textContent: row.episode }));
  return line;
}

function list() {
  matching = rows.filter(matches).sort(compare);
  first = Math.max(0, Math.min(first, Math.floor((matching.length - 1) / ROWS_SHOWN) * ROWS_SHOWN));
  const shown = matching.slice(first, first + ROWS_SHOWN);
  byId("episodes").tBodies[0].replaceChildren(...shown.map(tableRow));
  const sofar = rows.length < about.total ? `the ${rows.length} read so far` : about.total;
  byId("matching").textContent = `${matching.length} of ${sofar} match${shown.length < matching.length ? `; rows ${first + 1} to ${first + shown.length}` : ""}.`;
  [byId("back").disabled, byId("on").disabled] = [!first, first + ROWS_SHOWN >= matching.length];
  fitTables();
  writeEntry();
}

function writeEntry() {
  const chosen = (ticked.size ? [...ticked] : matching.map((row) => row.episode)).sort((a, b) => a - b);
  const accepted = state.failed.length ? `    validate: {accept: [${state.failed.join(", ")}]} # these fail on it\n` : "";
  byId("entry").value = chosen.length ? `${about.source && about.source + accepted}${about.entry}    episodes: [${chosen.join(", ")}]\n` : "";
  const caution = state.isBroken ? " The dataset is damaged, so `rollbook repair` must save it first, which numbers its episodes anew." : state.isDone ? "" : " Not all are checked yet.";
  byId("selected").textContent = `The ${chosen.length} ${ticked.size ? "ticked" : "matching"} episodes, as a derived dataset.${caution}`;
}

function offer(select, names) {
  const known = new Set([...select.options].map((each) => each.value));
  for (const name of new Set(names)) if (name && !known.has(name)) select.add(new Option(name, name));
}

async function openEpisode(number, step, { isQuiet = false } = {}) {
  current = number;
  const answer = await fetch(`episodes/${number}`);
  const text = await answer.text();
  if (number !== current) return;
  if (answer.ok) byId("current").innerHTML = text;
  else byId("current").replaceChildren(make("p", { className: "failed", textContent: text }));
  startPlayers(byId("current"));
  history.replaceState(null, "", `#episode-${number}`);
  const player = byId("current").firstElementChild.player;
  if (step) player?.go(step);
  if (!isQuiet) byId("current").scrollIntoView({ block: "nearest" }), player?.bringIntoView();
  list();
}

// Only the list of findings is renewed, so that the episode plays on.
async function renewFaults() {
  const [number, fresh] = [current, make("template")];
  fresh.innerHTML = await (await fetch(`episodes/${number}`)).text();
  if (number !== current) return;
  for (const part of [".faults", ".charts"]) {
    const [old, renewed] = [byId("current"), fresh.content].map((each) => each.querySelector(part));
    if (old && renewed) old.replaceWith(renewed);
  }
  byId("current").firstElementChild.player?.findCharts();
}

async function follow() {
  const before = state.findings[current];
  const news = await (await fetch(`progress?since=${rows.length}&checked=${state.checked ?? 0}`)).json();
  for (const row of news.rows) rows.push(row);
  state = { ...news, findings: Object.assign(state.findings, news.findings) };
  offer(filters.split, news.rows.map((row) => row.split));
  offer(filters.findings, Object.values(news.findings).flatMap((checks) => checks.split(" ")));
  byId("progress").textContent = news.isDone ? `Validation: ${news.verdict}.` : rows.length < about.total ? `Read ${rows.length} so far.` : `Checked ${news.checked} so far.`;
  if (news.rows.length || news.isDone || Object.keys(news.findings).length) list();
  if (before !== state.findings[current]) await renewFaults();
  if (!news.isDone) return setTimeout(follow, 500);
  byId("report").innerHTML = await (await fetch("validation")).text();
  prepareTables(byId("report"));
}

function move(by) {
  const place = matching.findIndex((row) => row.episode === current);
  const next = matching[place < 0 ? 0 : place + by];
  if (next) openEpisode(next.episode, 0, { isQuiet: true });
}

function openNamed() {
  const number = /^#episode-(\d+)$/.exec(location.hash)?.[1];
  if (number && Number(number) !== current) openEpisode(Number(number));
}

for (const heading of byId("episodes").tHead.rows[0].cells) {
  heading.onclick = () => {
    order = { key: heading.dataset.key, sign: heading.ariaSort === "ascending" ? -1 : 1 };
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = order.sign > 0 ? "ascending" : "descending";
    (first = 0), list();
  };
  heading.onkeydown = (event) => event.key === "Enter" && heading.click();
}
byId("filters").oninput = () => ((first = 0), list());
byId("filters").onsubmit = () => false;
byId("back").onclick = () => ((first -= ROWS_SHOWN), list());
byId("on").onclick = () => ((first += ROWS_SHOWN), list());
byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
byId("untick").onclick = () => (ticked.clear(), list());
byId("copy").onclick = () => (byId("entry").select(), navigator.clipboard.writeText(byId("entry").value).catch(() => {}));
addEventListener("keydown", (event) => {
  const by = { p: -1, n: 1 }[event.key];
  if (by && !event.ctrlKey && !event.metaKey && !event.target.matches("input:not([type=range], [type=checkbox]), select, textarea")) move(by);
});
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#episode-']");
  if (!link || event.defaultPrevented) return;
  event.preventDefault();
  openEpisode(Number(link.hash.split("-")[1]), Number(link.dataset.step ?? 0));
});
addEventListener("hashchange", openNamed);
openNamed();
follow();
