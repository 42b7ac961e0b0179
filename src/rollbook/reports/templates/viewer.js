// Joins the viewer's player, table and marks, and keeps the address and the server in step with them.
const byId = (id) => document.getElementById(id);
const about = JSON.parse(byId("about").textContent);
const player = () => byId("current").firstElementChild?.player;
let [current, dimensions, wantedStep, findings, scan] = [about.first, null, 0, {}, { checked: 0 }];
let [lastChange, addressTimer, entryRequest] = [null, 0, null];
const marks = new Marks(() => render());
const table = new EpisodeTable(
  (row, key) => (key === "findings" ? (findings[row.episode] ?? "") : key === "mark" || key === "note" ? marks.of(row)[key] : row[key]),
  (kind) => (render(), writeAddress(kind)),
);

// Fetches, or with a body posts. It throws what a user should be told.
async function ask(path, body, options) {
  const post = body && { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const answer = await fetch(path, { cache: "no-store", ...post, ...options }).catch(() => null);
  byId("stopped").hidden = Boolean(answer) && answer.status !== 403;
  if (!byId("stopped").hidden) throw new Error("The server has stopped.");
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

function address() {
  const [query, token] = [new URLSearchParams(), new URLSearchParams(location.search).get("token")];
  const step = player()?.step ?? wantedStep;
  if (token) query.set("token", token);
  query.set("episode", current);
  if (step) query.set("step", step);
  for (const id of dimensions?.length === 0 ? [""] : (dimensions ?? [])) query.append("chart", id);
  table.writeTo(query);
  return `?${query}`;
}

// A change is a new place for Back to return to, unless it is of the same `kind` as the last one.
function writeAddress(kind) {
  clearTimeout(addressTimer), (addressTimer = 0);
  if (address() !== location.search) history[kind && kind === lastChange ? "replaceState" : "pushState"](null, "", address());
  lastChange = kind;
}

function renewAddress() {
  clearTimeout(addressTimer), (addressTimer = 0);
  history.replaceState(null, "", address());
}

function readAddress() {
  clearTimeout(addressTimer), (addressTimer = 0);
  const query = new URLSearchParams(location.search);
  const number = parseInt(/^#episode-(\d+)$/.exec(location.hash)?.[1] ?? query.get("episode")) || 0;
  dimensions = query.has("chart") ? query.getAll("chart").filter(Boolean) : null;
  lastChange = null;
  table.readFrom(query);
  load(number, parseInt(query.get("step")) || 0);
}

function render() {
  const isCounted = table.rows.length === about.total || scan.isDone;
  const isSettled = scan.isDone || !table.filters.findings.value;
  table.update();
  table.draw(!isCounted ? `Only ${table.rows.length} are read so far.` : isSettled ? "" : "Not all are checked yet, so that may change.");
  const [own, count] = [table.rows[current], table.matching.length];
  const place = table.matching.indexOf(own);
  byId("place").textContent = !own ? "" : place < 0 ? `Episode ${current} does not pass the filters; ${count} do.` : `${place + 1} of the ${count} that pass the filters.`;
  byId("place").className = place < 0 ? "accepted" : "quiet";
  [byId("previous").disabled, byId("next").disabled] = [-1, 1].map((by) => table.neighbour(current, by) === undefined);
  marks.show(own);
  writeEntry();
}

async function writeEntry() {
  const episodes = table.ticked.size ? [...table.ticked] : table.matching.map((row) => row.episode);
  const hidden = [...table.ticked].filter((number) => table.rows[number] && !table.passes(table.rows[number])).length;
  const count = `${episodes.length} episode${episodes.length === 1 ? "" : "s"}`;
  const said = table.ticked.size ? `The ${count} that you ticked${hidden ? `, of which the filters hide ${hidden}` : ""}.` : `The ${count} that the filters let through.`;
  const offer = (text, remark) => {
    [byId("entry").value, byId("selected").textContent] = [text, remark];
    byId("copy").disabled = byId("save").disabled = !text;
  };
  const key = `${scan.isDone} ${said} ${episodes}`;
  if (key === entryRequest) return;
  entryRequest = key;
  offer("", scan.isDone ? said : "The entry appears once every episode is checked, since it depends on what is found.");
  if (!scan.isDone) return;
  const [text, remark] = await ask("entry", { episodes }).then(async (answer) => [await answer.json(), said], (error) => ["", error.message]);
  if (key === entryRequest) offer(text, remark);
}

// Shows an episode at a step, without touching the address.
async function load(number, step) {
  marks.saveNote();
  const isShown = number === current && player();
  [current, wantedStep, marks.editing] = [number, step, null];
  if (!isShown) {
    player()?.stop();
    byId("current").classList.add("waiting");
    render();
    const fresh = make("template");
    await ask(`episodes/${number}`).then(
      async (answer) => (fresh.innerHTML = await answer.text()),
      (error) => fresh.content.append(make("p", { className: "failed", textContent: `Episode ${number} cannot be shown. ${error.message}` })),
    );
    if (number !== current) return;
    const picker = player()?.charts?.root.querySelector(".picker") ?? byId("current").querySelector(".picker");
    if (picker?.open) fresh.content.querySelector(".picker")?.setAttribute("open", "");
    byId("current").replaceChildren(fresh.content);
    byId("current").classList.remove("waiting");
    startPlayers(byId("current"));
  }
  player()?.charts?.choose(dimensions, { isQuiet: true });
  player()?.go(wantedStep);
  render();
}

async function openEpisode(number, step = 0) {
  if (addressTimer) renewAddress();
  table.turnTo(number);
  const loading = load(number, step);
  writeAddress();
  await loading;
}

// Only the findings are renewed, so that the episode plays on.
async function renewFaults() {
  const [number, fresh] = [current, make("template")];
  fresh.innerHTML = await (await ask(`episodes/${number}`)).text();
  if (number !== current || byId("current").matches(".waiting")) return;
  byId("current").querySelector(".faults")?.replaceWith(fresh.content.querySelector(".faults"));
  const charts = player()?.charts;
  if (charts) (charts.faults = JSON.parse(fresh.content.querySelector(".traces script").textContent).faults), charts.draw();
}

function describeScan() {
  const counted = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;
  if (scan.totals) return `Validation: ${counted(scan.totals.errors, "error")} and ${counted(scan.totals.warnings, "warning")}.`;
  if (scan.isDone) return "Validation broke off; the terminal says why.";
  return scan.isMeasured ? `Checked ${scan.checked} so far.` : `Read ${table.rows.length} so far.`;
}

async function hearNews() {
  const [before, own] = [scan, findings[current]];
  const news = await (await ask(`progress?since=${table.rows.length}&checked=${scan.checked}${scan.isDone ? "&done" : ""}`)).json();
  const measures = news.isMeasured && !before.isMeasured ? await (await ask("measures")).json() : [];
  const hasEnded = news.isDone && !before.isDone;
  if (hasEnded && news.totals) byId("report").innerHTML = await (await ask("validation")).text();
  const hasNewFindings = Object.entries(news.findings).some(([number, checks]) => findings[number] !== checks);
  for (const row of news.rows) table.rows.push(row);
  measures.forEach((values, number) => Object.assign(table.rows[number], values));
  [scan, findings] = [news, hasEnded ? news.findings : Object.assign(findings, news.findings)];
  table.offer("split", news.rows.map((row) => row.split));
  table.offer("findings", Object.values(news.findings).flatMap((checks) => checks.split(" ")));
  byId("progress").textContent = describeScan();
  if (hasEnded) prepareTables(byId("report"));
  if (news.rows.length || measures.length || hasEnded || hasNewFindings) render();
  if (own !== findings[current]) await renewFaults();
  await marks.follow(news.marksVersion);
}

// It goes on asking after the scan, to notice that the server stops or that the marks change.
async function follow() {
  try {
    await hearNews();
  } catch (error) {
    if (!scan.isDone) byId("progress").textContent = `Validation is not finished. ${error.message}`;
  }
  setTimeout(follow, scan.isDone || !byId("stopped").hidden ? 2000 : 400);
}

function move(by) {
  const next = table.neighbour(current, by);
  if (next !== undefined) openEpisode(next);
}

byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
byId("copy").onclick = () => (byId("entry").select(), navigator.clipboard.writeText(byId("entry").value).catch(() => {}));
byId("save").onclick = () => make("a", { href: `data:text/yaml,${encodeURIComponent(byId("entry").value)}`, download: `${about.selection}.yaml` }).click();
byId("current").addEventListener("playerchange", () => {
  dimensions = player()?.charts ? player().charts.chosen : dimensions;
  addressTimer ||= setTimeout(renewAddress, 350); // browsers refuse to change it many times a second
});
addEventListener("keydown", (event) => {
  const keys = { p: () => move(-1), n: () => move(1), g: () => marks.mark("good"), b: () => marks.mark("bad"), u: () => marks.mark(""), w: () => byId("note").focus() };
  const key = event.key.toLowerCase();
  if (Object.hasOwn(keys, key) && isShortcut(event)) takeKey(event), keys[key]();
});
addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='#episode-']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  await openEpisode(Number(link.hash.split("-")[1]), Number(link.dataset.step ?? 0));
  player()?.charts?.reveal(link.dataset.dimension);
  byId("toolbar").scrollIntoView();
  player()?.bringIntoView();
});
addEventListener("popstate", readAddress);
readAddress();
follow();
