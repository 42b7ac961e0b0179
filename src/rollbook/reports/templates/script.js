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

function showCloud(figure) {
  const [canvas, slider, label] = ["canvas", "input", "output"].map((tag) => figure.querySelector(tag));
  const cloud = JSON.parse(figure.querySelector("script").textContent);
  const pen = canvas.getContext("2d");
  let [turn, tilt] = [2.4, 0.5];
  function draw(across = 0, down = 0) {
    turn += across;
    tilt = Math.max(-1.57, Math.min(1.57, tilt + down));
    const [values, dots] = [cloud.points[slider.value], []];
    for (let i = 0; i < values.length; i += 6) {
      const [x, y, z, ...colour] = values.slice(i, i + 6);
      const away = x * Math.sin(turn) + y * Math.cos(turn);
      const [right, up] = [x * Math.cos(turn) - y * Math.sin(turn), z * Math.cos(tilt) + away * Math.sin(tilt)];
      dots.push({ right, up, colour, depth: away * Math.cos(tilt) - z * Math.sin(tilt) });
    }
    pen.clearRect(0, 0, canvas.width, canvas.height);
    for (const dot of dots.sort((a, b) => b.depth - a.depth)) {
      pen.fillStyle = `rgb(${dot.colour})`;
      pen.fillRect(canvas.width / 2 + dot.right / 4 - 3, canvas.height / 2 - dot.up / 4 - 3, 6, 6);
    }
    label.value = cloud.steps[slider.value];
  }
  const keys = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] };
  canvas.onpointermove = (event) => event.buttons && draw(event.movementX / 100, event.movementY / 100);
  canvas.onkeydown = (event) => !(event.key in keys) || (draw(...keys[event.key]), false);
  slider.oninput = () => draw();
  draw();
}
document.querySelectorAll(".cloud").forEach(showCloud);

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", openTarget);
openTarget();
