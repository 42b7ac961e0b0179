class Player {
  constructor(root) {
    const one = (selector) => root.querySelector(selector);
    Object.assign(this, { root, step: 0, isPlaying: false, fps: Number(root.dataset.fps) });
    [this.slider, this.speed, this.button] = [".controls input", ".controls select", ".play"].map(one);
    this.videos = [...root.querySelectorAll("video")];
    this.clouds = [...root.querySelectorAll(".cloud")].map(showCloud);
    this.button.onclick = () => this.toggle();
    this.slider.oninput = () => this.go(this.slider.valueAsNumber);
    this.speed.onchange = () => this.isPlaying && this.play();
    for (const each of root.querySelectorAll("[data-move]")) each.onclick = () => this.go(this.step + Number(each.dataset.move));
    this.findCharts();
    for (const video of this.videos) {
      video.controls = false;
      video.onclick = () => this.toggle();
      video.onplay = () => this.isPlaying || video.paused || this.play();
      video.onerror = () => this.lose(video);
      video.onloadedmetadata = () => this.adopt(video);
      if (video.error) this.lose(video);
      else if (video.readyState) this.adopt(video);
    }
    root.onpointerdown = () => (Player.active = this);
    root.player = this;
  }

  findCharts() {
    this.values = [...this.root.querySelectorAll("[data-values]")].map((cell) => [cell, cell.dataset.values.split(" ")]);
    for (const plot of this.root.querySelectorAll(".plot")) {
      const follow = (event) => {
        const box = plot.getBoundingClientRect();
        this.go(Math.round(((event.clientX - box.left) / box.width) * this.last));
      };
      plot.onpointermove = (event) => event.buttons && event.pointerType === "mouse" && follow(event);
      plot.onclick = (event) => (follow(event), this.bringIntoView());
    }
    this.show(this.step);
  }

  get last() {
    return Number(this.slider.max);
  }

  adopt(video) {
    video.classList.toggle("coarse", video.videoWidth < 128);
    const last = Math.round(video.duration * this.fps) - 1;
    if (!this.values.length && last < this.last) this.slider.max = this.root.querySelector(".last").textContent = last;
    if (!this.isPlaying) this.seek(video); // also to step 0, or it may stay black
  }

  async lose(video) {
    this.videos = this.videos.filter((each) => each !== video);
    const note = Object.assign(document.createElement("p"), { className: "failed", textContent: "This video cannot be played." });
    video.replaceWith(note);
    const answer = location.protocol === "http:" && (await fetch(video.src));
    if (answer && !answer.ok) note.textContent = `Its frames cannot be read: ${await answer.text()}`;
  }

  seek(video) {
    video.currentTime = (this.step + 0.5) / this.fps;
  }

  show(step) {
    this.step = Math.max(0, Math.min(step, this.last));
    this.slider.value = this.root.querySelector(".controls output").value = this.step;
    this.root.style.setProperty("--place", `${(100 * this.step) / (this.last || 1)}%`);
    for (const [cell, values] of this.values) cell.textContent = values[this.step] ?? "–";
    for (const turnTo of this.clouds) turnTo(this.step);
  }

  go(step) {
    this.isPlaying = false;
    [this.button.textContent, this.button.ariaLabel] = ["▶", "Play"];
    this.show(step);
    for (const video of this.videos) video.pause(), this.seek(video);
  }

  toggle() {
    if (this.isPlaying) return this.go(this.step);
    if (this.step === this.last) this.go(0);
    this.play();
  }

  // The first video is the clock, and any other that strays is put back. Without one, time is.
  play() {
    const [rate, first, began] = [Number(this.speed.value), this.step, performance.now()];
    const turn = (this.turn = {});
    this.isPlaying = true;
    [this.button.textContent, this.button.ariaLabel] = ["❚❚", "Pause"];
    for (const video of this.videos) (video.playbackRate = rate), video.play().catch(() => {});
    const tick = () => {
      if (!this.isPlaying || this.turn !== turn) return;
      const [lead, ...others] = this.videos;
      const seconds = lead ? lead.currentTime : first / this.fps + (rate * (performance.now() - began)) / 1000;
      const step = Math.floor(seconds * this.fps + 1e-3);
      if (step >= this.last || lead?.ended) return this.go(this.last);
      if (lead?.paused) return this.go(step);
      if (step !== this.step) this.show(step);
      for (const video of others.filter((each) => !each.seeking && each.readyState > 1)) {
        const behind = (seconds - video.currentTime) * this.fps;
        if (Math.abs(behind) > 3 * Math.max(rate, 1)) video.currentTime = seconds;
        else video.playbackRate = rate * (Math.abs(behind) < 0.3 ? 1 : behind > 0 ? 1.25 : 0.8);
      }
      requestAnimationFrame(tick);
    };
    requestAnimationFrame(tick);
  }

  bringIntoView() {
    Player.active = this;
    this.root.focus({ preventScroll: true });
    this.root.querySelector(".stage").scrollIntoView({ block: "nearest" });
  }
}

function showCloud(figure) {
  const [canvas, label] = ["canvas", "figcaption span"].map((tag) => figure.querySelector(tag));
  const cloud = JSON.parse(figure.querySelector("script").textContent);
  const pen = canvas.getContext("2d");
  let [turn, tilt, shown] = [2.4, 0.5, -1];
  function draw(across = 0, down = 0) {
    turn += across;
    tilt = Math.max(-1.57, Math.min(1.57, tilt + down));
    const [values, dots] = [cloud.points[shown], []];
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
    label.textContent = cloud.steps[shown];
  }
  const keys = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] };
  canvas.onpointermove = (event) => event.buttons && draw(event.movementX / 100, event.movementY / 100);
  canvas.onkeydown = (event) => !(event.key in keys) || (draw(...keys[event.key]), false);
  return (step) => {
    const gaps = cloud.steps.map((each) => Math.abs(each - step));
    if (shown !== (shown = gaps.indexOf(Math.min(...gaps)))) draw();
  };
}

function startPlayers(within) {
  for (const root of within.querySelectorAll(".player")) new Player(root);
}

function playerInSight() {
  const isSeen = (root) => root?.isConnected && root.getBoundingClientRect().bottom > 0 && root.getBoundingClientRect().top < innerHeight;
  return [Player.active?.root, ...document.querySelectorAll(".player")].find(isSeen)?.player;
}

addEventListener("keydown", (event) => {
  const own = event.target.closest?.(".player")?.player;
  const isTyping = event.target.matches?.("input:not([type=range], [type=checkbox]), select, textarea");
  const player = own ?? playerInSight();
  if (!player || isTyping || event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey) return;
  const far = event.shiftKey ? 10 : 1;
  const steps = { ArrowLeft: player.step - far, ArrowRight: player.step + far, ...(own && { Home: 0, End: player.last }) };
  if (event.key in steps) player.go(steps[event.key]);
  else if (event.key === " " && !event.target.matches("button, summary, a, [type=checkbox]")) player.toggle();
  else return;
  event.preventDefault();
});

addEventListener("click", (event) => {
  const link = event.target.closest("[data-step]");
  const player = link && (link.closest(".player") ?? document.getElementById(link.hash.slice(1)))?.player;
  if (!player) return;
  event.preventDefault();
  player.go(Number(link.dataset.step));
  player.bringIntoView();
});
startPlayers(document);
