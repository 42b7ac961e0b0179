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

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.tabIndex = 0;
  heading.onclick = () => sortBy(heading);
  heading.onkeydown = (event) => event.key === "Enter" && sortBy(heading);
}

for (const link of document.querySelectorAll("[data-step]")) {
  link.onclick = () => {
    const episode = link.closest(".episode") ?? document.querySelector(link.hash);
    for (const video of episode.querySelectorAll("video")) {
      video.pause();
      video.currentTime = (Number(link.dataset.step) + 0.5) / episode.dataset.fps;
    }
  };
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", openTarget);
openTarget();
