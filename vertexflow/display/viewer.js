// Turns each still picture on the page into a view to pan, zoom, search and click. See viewer.py for its content.
(() => {
  const LABEL_HEIGHT = 13, MOST_ZOOM = 64, MILLISECONDS_PER_FRAME = 600;
  const DRAG_PIXELS = 3, DISC_GROWTH = 0.3;
  const SVG_TAGS = ["svg", "g", "path", "circle", "text", "title"];

  // Children that are strings become text, and never markup.
  function make(tag, attributes = {}, ...children) {
    const element = SVG_TAGS.includes(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    set(element, attributes).append(...children);
    return element;
  }

  function set(element, attributes) {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  function button(text, title, onclick) {
    return Object.assign(make("button", { title }, text), { onclick });
  }

  class View {
    constructor(host, content) {
      Object.assign(this, content);
      this.zoom = 1;
      this.shift = [0, 0];
      this.selected = null;
      this.values = [];  // of a replay's field, by vertex
      this.ruler = Object.assign(make("canvas").getContext("2d"), { font: "11px system-ui, sans-serif" });
      this.discs = this.vertices.map(({ fill, label }, number) =>
        make("circle", { fill, "data-vertex": number }, make("title", {}, label)));
      this.largestFirst = [...this.vertices.keys()].sort((a, b) => this.vertices[b].radius - this.vertices[a].radius);
      this.lineLayer = make("g");
      this.labelLayer = make("g");
      this.svg = make("svg", { viewBox: `0 0 ${this.canvas.join(" ")}` }, this.lineLayer, ...this.discs, this.labelLayer);
      this.panel = make("div", { class: "panel" });
      const side = make("div", { class: "side" }, this.makeLegend(), this.panel);
      const body = make("div", { class: "body" }, this.svg, side);
      const view = make("div", { class: "view" }, this.makeBar(), body, make("div", { class: "note" }, this.caption));
      host.dataset.lmSuppressShortcuts = "true";  // or JupyterLab would take typing for its commands
      host.attachShadow({ mode: "open" }).append(make("style", {}, this.style), view);
      this.listenToPointer();
      this.select(null);
    }

    makeLegend() {
      const entries = this.legend.map(([text, color]) =>
        make("div", {}, make("span", { class: "dot", style: `background:${color}` }), text));
      return make("div", { class: "legend" }, make("b", {}, this.colorName), ...entries);
    }

    makeBar() {
      const search = make("input", { type: "search", placeholder: "Find a vertex", "aria-label": "Find a vertex" });
      search.oninput = () => this.find(search.value.trim().toLowerCase());
      const middle = this.canvas.map(length => length / 2);
      return make("div", { class: "bar" }, search,
        button("+", "Zoom in", () => this.zoomBy(1.5, middle)),
        button("−", "Zoom out", () => this.zoomBy(1 / 1.5, middle)),
        button("Fit", "Show everything", () => this.zoomBy(0, middle)),
        ...(this.frames.length ? this.makePlayer() : []));
    }

    makePlayer() {
      const last = this.frames.length - 1, status = make("span", { class: "status" });
      const slider = make("input", { type: "range", max: last, value: 0, "aria-label": "Superstep" });
      let timer = null;
      const show = () => {
        const { superstep, ran } = this.showFrame(Number(slider.value));
        status.textContent = `superstep ${superstep}: ${ran.length} ran`;
      };
      const pause = () => { clearInterval(timer); timer = null; play.textContent = "Play"; };
      const advance = () => { slider.stepUp(); show(); if (Number(slider.value) === last) pause(); };
      const play = button("Play", "Play or pause", () => {
        if (timer) return pause();
        if (Number(slider.value) === last) { slider.value = 0; show(); }
        play.textContent = "Pause";
        timer = setInterval(advance, MILLISECONDS_PER_FRAME);
      });
      slider.oninput = show;
      show();
      return [play, slider, status];
    }

    showFrame(index) {
      const fills = [], frame = this.frames[index], ran = new Set(frame.ran);
      for (const { changes } of this.frames.slice(0, index + 1))
        for (const [vertex, fill, text] of changes) [fills[vertex], this.values[vertex]] = [fill, text];
      this.discs.forEach((disc, vertex) => set(disc, { fill: fills[vertex] }).classList.toggle("ran", ran.has(vertex)));
      this.fillPanel();
      return frame;
    }

    listenToPointer() {
      const onCanvas = event => {
        const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
        return [x, y];
      };
      this.svg.onpointerdown = down => {
        const from = onCanvas(down), shift = this.shift, { vertex } = down.target.dataset;
        let isDrag = false;
        this.svg.setPointerCapture(down.pointerId);
        this.svg.onpointermove = move => {
          const moved = onCanvas(move).map((to, axis) => to - from[axis]);
          isDrag ||= Math.hypot(...moved) > DRAG_PIXELS;
          if (isDrag) this.moveTo(shift.map((old, axis) => old + moved[axis]));
        };
        this.svg.onpointerup = () => {
          this.svg.onpointermove = this.svg.onpointerup = null;
          if (!isDrag) this.select(vertex ? Number(vertex) : null);
        };
      };
      this.svg.addEventListener("wheel", event => {
        if (!(event.ctrlKey || event.metaKey)) return;  // The wheel alone scrolls the notebook.
        event.preventDefault();
        this.zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, onCanvas(event));
      }, { passive: false });
    }

    zoomBy(factor, fixed) {
      const before = this.zoom;
      this.zoom = Math.min(MOST_ZOOM, Math.max(1, before * factor));
      this.moveTo(this.shift.map((old, axis) => fixed[axis] - (fixed[axis] - old) * this.zoom / before));
    }

    moveTo(shift) {
      this.shift = shift.map((wanted, axis) => Math.min(0, Math.max(this.canvas[axis] * (1 - this.zoom), wanted)));
      this.draw();
    }

    find(text) {
      const names = vertex => [this.vertices[vertex].label, this.vertices[vertex].rows[0][1]].map(name => name.toLowerCase());
      const found = this.largestFirst.find(vertex => names(vertex).includes(text))
        ?? this.largestFirst.find(vertex => names(vertex).some(name => name.includes(text)));
      this.select(text ? found ?? null : null);
      if (text && found === undefined) this.panel.replaceChildren("No vertex in the picture has that name.");
      if (this.selected === null) return;
      const { x, y } = this.vertices[found];
      this.moveTo([x, y].map((at, axis) => this.canvas[axis] / 2 - at * this.zoom));
    }

    select(vertex) {
      this.selected = vertex;
      this.ownPairs = this.lines.flatMap(({ pairs }) => pairs.filter(pair => pair.includes(vertex)));
      this.near = new Set([vertex, ...this.ownPairs.flat()]);
      this.discs.forEach((disc, number) => {
        disc.classList.toggle("selected", number === vertex);
        disc.classList.toggle("dimmed", vertex !== null && !this.near.has(number));
      });
      this.fillPanel();
      this.draw();
    }

    fillPanel() {
      if (this.selected === null) {
        const help = "Click a vertex for its values. Drag to move, and hold Ctrl to zoom with the wheel.";
        return this.panel.replaceChildren(make("span", { class: "note" }, help));
      }
      const field = this.frames.length ? [[this.colorName, this.values[this.selected]]] : [];
      const rows = [...this.vertices[this.selected].rows, ...field, ["neighbours shown", String(this.near.size - 1)]];
      this.panel.replaceChildren(make("table", {}, ...rows.map(([name, text]) =>
        make("tr", {}, make("th", {}, name), make("td", {}, text)))));
    }

    draw() {
      // Discs grow more slowly than the distances between them, so that zooming in clears a crowd.
      this.places = this.vertices.map(({ x, y, radius }) =>
        ({ cx: x * this.zoom + this.shift[0], cy: y * this.zoom + this.shift[1], r: radius * this.zoom ** DISC_GROWTH }));
      this.discs.forEach((disc, vertex) => set(disc, this.places[vertex]));
      const fade = this.selected === null ? 1 : 0.3;
      this.lineLayer.replaceChildren(
        ...this.lines.flatMap(({ pairs, opacity, width }) => this.paths(pairs, opacity * fade, width, "gray")),
        ...this.paths(this.ownPairs, 0.6, 0.9, "currentColor"));
      this.drawLabels();
    }

    paths(pairs, opacity, width, color) {
      let lines = "", heads = "";
      for (const [source, target] of pairs) {
        const from = this.places[source], to = this.places[target], length = Math.hypot(to.cx - from.cx, to.cy - from.cy);
        const dx = (to.cx - from.cx) / length, dy = (to.cy - from.cy) / length;
        const point = (back, aside) => `${to.cx - dx * back - dy * aside},${to.cy - dy * back + dx * aside}`;
        const base = to.r + this.arrowLength + width, half = this.arrowHalfWidth + width / 2;
        lines += `M${from.cx},${from.cy}L${point(this.directed ? base : 0, 0)}`;
        if (this.directed) heads += `M${point(to.r, 0)}L${point(base, half)}L${point(base, -half)}Z`;
      }
      return [
        make("path", { class: "lines", d: lines, stroke: color, "stroke-opacity": opacity, "stroke-width": width }),
        make("path", { class: "arrowheads", d: heads, fill: color, "fill-opacity": Math.min(1, 1.3 * opacity) }),
      ];
    }

    drawLabels() {
      const shown = [], [width, height] = this.canvas;
      const wanted = this.selected === null
        ? this.largestFirst : [this.selected, ...this.largestFirst.filter(vertex => this.near.has(vertex))];
      for (const vertex of wanted) {
        const { cx, cy, r } = this.places[vertex], { label } = this.vertices[vertex];
        if (cx < 0 || cx > width || cy < 0 || cy > height) continue;
        const half = this.ruler.measureText(label).width / 2 + 3;
        const x = Math.min(width - half, Math.max(half, cx)), y = cy - r - 3;
        const collides = other => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < LABEL_HEIGHT + 2;
        if (!shown.some(collides) && shown.push({ x, y, half, label }) >= this.mostLabels * Math.sqrt(this.zoom)) break;
      }
      this.labelLayer.replaceChildren(...shown.map(({ x, y, label }) => make("text", { x, y }, label)));
    }
  }

  for (const host of document.querySelectorAll(".vertexflow-picture[data-content]"))
    if (!host.shadowRoot) new View(host, JSON.parse(host.dataset.content));
})();
