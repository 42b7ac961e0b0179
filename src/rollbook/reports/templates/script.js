function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const cell = (row) => row.cells[heading.cellIndex];
  const order = (a, b) =>
    "value" in a.dataset ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent);
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((a, b) => sign * order(cell(a), cell(b))));
}

// On a narrow screen, each row of a table that does not fit becomes a card with labelled cells.
function fitTables() {
  for (const table of document.querySelectorAll(".scroll table")) {
    table.classList.remove("stacked");
    if (innerWidth > 640 || table.offsetWidth <= table.parentNode.clientWidth) continue;
    const labels = [...table.tHead.rows[0].cells].map((cell) => cell.innerText.replace(/\s+/g, " ").trim());
    for (const row of table.tBodies[0].rows) for (const cell of row.cells) cell.dataset.label = labels[cell.cellIndex];
    table.classList.add("stacked");
  }
}

function prepareTables(within) {
  for (const heading of within.querySelectorAll(".sortable th")) {
    heading.tabIndex = 0;
    heading.onclick = () => sortBy(heading);
    heading.onkeydown = (event) => event.key === "Enter" && sortBy(heading);
  }
  fitTables();
}

function reveal(hash) {
  let inner = document.getElementById(hash.slice(1));
  for (; inner; inner = inner.parentElement) if (inner instanceof HTMLDetailsElement) inner.open = true;
}

addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, true);
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", (event) => reveal(event.target.closest("a[href^='#']")?.hash ?? ""));
prepareTables(document);
reveal(location.hash);
