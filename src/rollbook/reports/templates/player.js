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
    this.seconds = one(".seconds");
    this.startCharts(one(".traces"));
    for (const video of this.videos) {
      video.controls = false;
      video.onclick = () => this.toggle();
      video.onplay = () => this.isPlaying || video.paused || this.play();
      video.onerror = () => this.lose(video);
      video.onloadedmetadata = () => this.adopt(video);
      const noteLoading = () => video.isConnected && (video.nextElementSibling.hidden = video.readyState >= 2);
      for (const event of ["loadeddata", "canplay", "playing", "waiting", "seeking", "seeked"]) video.addEventListener(event, noteLoading);
      noteLoading();
      if (video.error) this.lose(video);
      else if (video.readyState) this.adopt(video);
    }
    root.onpointerdown = () => (Player.active = this);
    root.player = this;
  }

  startCharts(traces) {
    if (!traces) return;
    this.charts = new Charts(traces, this.last, () => this.announce());
    const follow = (event) => {
      const box = event.target.closest(".plot")?.getBoundingClientRect();
      if (box) this.go(Math.round(((event.clientX - box.left) / box.width) * this.last));
      return box;
    };
    traces.onpointermove = (event) => void (event.buttons && follow(event));
    traces.onclick = (event) => void (follow(event) && this.root.focus({ preventScroll: true }));
    this.show(0);
  }

  announce() {
    this.root.dispatchEvent(new Event("playerchange", { bubbles: true }));
  }

  // For a player that is about to be replaced.
  stop() {
    this.isPlaying = false;
    this.root.player = null;
    for (const video of this.videos) video.pause();
  }

  get last() {
    return Number(this.slider.max);
  }

  adopt(video) {
    video.classList.toggle("coarse", video.videoWidth < 128);
    const last = Math.round(video.duration * this.fps) - 1;
    if (!this.charts && last < this.last) this.slider.max = this.root.querySelector(".last").textContent = last;
    if (!this.isPlaying) this.seek(video); // also to step 0, or it may stay black
  }

  async lose(video) {
    this.videos = this.videos.filter((each) => each !== video);
    const note = Object.assign(document.createElement("p"), { className: "failed", textContent: "This video cannot be played." });
    video.nextElementSibling.remove();
    video.replaceWith(note);
    const answer = location.protocol === "http:" && (await fetch(video.src).catch(() => null));
    if (answer === null) note.textContent = "This video was not loaded, since the server has stopped.";
    else if (answer && !answer.ok) note.textContent = `Its frames cannot be read: ${await answer.text()}`;
  }

  seek(video) {
    video.currentTime = (this.step + 0.5) / this.fps;
  }

  show(step) {
    this.step = Math.max(0, Math.min(step, this.last));
    this.slider.value = this.root.querySelector(".controls output").value = this.step;
    this.root.style.setProperty("--place", `${(100 * this.step) / (this.last || 1)}%`);
    if (this.seconds) this.seconds.textContent = `${(this.step / this.seconds.dataset.fps).toFixed(2)} s`;
    this.charts?.show(this.step);
    for (const turnTo of this.clouds) turnTo(this.step);
    this.announce();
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
  const all = [...document.querySelectorAll(".player")];
  return (document.getElementById("current") ? all[0] : [Player.active?.root, ...all].find(isSeen))?.player; // the viewer has but one
}

addEventListener("keydown", (event) => {
  const own = event.target.closest?.(".player")?.player;
  const player = own ?? playerInSight();
  if (!player || !isShortcut(event)) return;
  const far = event.shiftKey ? 10 : 1;
  const steps = { ArrowLeft: player.step - far, ArrowRight: player.step + far, ...(own && { Home: 0, End: player.last }) };
  if (event.key in steps) player.go(steps[event.key]);
  else if (event.key === " ") player.toggle();
  else return;
  takeKey(event);
});

addEventListener("click", (event) => {
  const link = event.target.closest("[data-step]");
  const player = link && (link.closest(".player") ?? document.getElementById(link.hash.slice(1)))?.player;
  if (!player) return;
  event.preventDefault();
  player.go(Number(link.dataset.step));
  player.charts?.reveal(link.dataset.dimension);
  player.bringIntoView();
});
startPlayers(document);
