// Draws the matrices that map.rs packs, and says what is under the pointer.
"use strict";

/** @typedef {[number, number, number]} Colour */
/** @typedef {{rail: ?number, names: string[], switches: ?string[], rails: string[], best: number, mark: ?number, cells: string}} Matrix */

const GRID = 1024;

// Good pairs are light and bad ones dark, so that the map also reads in grey.
/** @type {{meaning: string, fast: Colour, slow?: Colour}[]} */
const KINDS = [
  { meaning: "not measured", fast: [255, 255, 255] },
  { meaning: "meets the mark", fast: [205, 226, 243], slow: [120, 175, 220] },
  { meaning: "not judged", fast: [222, 222, 222], slow: [150, 150, 150] },
  { meaning: "slow, not rerun", fast: [240, 205, 70] },
  { meaning: "too slow", fast: [215, 95, 0], slow: [110, 35, 0] },
  { meaning: "no path", fast: [0, 0, 0] },
  { meaning: "corrupt", fast: [80, 30, 160] },
];

/** @param {number} gbps @returns {string} */
function rateText(gbps) {
  return gbps >= 1 ? `${gbps.toFixed(gbps >= 10 ? 1 : 2)} Gb/s` : `${(gbps * 1000).toFixed(1)} Mb/s`;
}

class HeatMap {
  /** @param {Matrix} matrix @param {HTMLCanvasElement} canvas */
  constructor(matrix, canvas) {
    const packed = atob(matrix.cells);
    const bytes = new Uint8Array(packed.length);
    for (let index = 0; index < packed.length; index++) bytes[index] = packed.charCodeAt(index);
    // A rail's map is shown small, so its text is drawn larger.
    const [margin, fontSize] = matrix.rail === null ? [150, 20] : [240, 54];
    const side = matrix.names.length;
    Object.assign(this, { matrix, canvas, bytes, margin, fontSize, side, pitch: GRID / side, cells: new DataView(bytes.buffer) });
    canvas.width = canvas.height = margin + GRID + 2;
    this.pen = Object.assign(canvas.getContext("2d"), { textBaseline: "middle" });
    this.kinds = this.drawCells();
    this.drawDetail();
    this.drawAxes();
    for (const type of ["mousemove", "mouseleave"]) canvas.addEventListener(type, (event) => this.showTip(event));
  }

  /** @param {number} index */
  cell(index) {
    const { bytes, cells } = this;
    const low = bytes[4 * index];
    const kind = low & 7;
    return { kind, rail: low >> 3, rate: kind === 5 ? 0 : cells.getFloat32(4 * index, true) };
  }

  /** @param {{kind: number, rate: number}} cell @returns {Colour} */
  colour({ kind, rate }) {
    const { matrix } = this;
    const { fast, slow = fast } = KINDS[kind];
    const mark = matrix.mark ?? 0;
    const [top, bottom] = kind === 4 ? [mark, 0] : [matrix.best, Math.min(mark, 0.95 * matrix.best)];
    const share = Math.min(1, Math.max(0, (top - rate) / (top - bottom) || 0));
    return [0, 1, 2].map((part) => fast[part] + share * (slow[part] - fast[part]));
  }

  /** @returns {Set<number>} the kinds that occur */
  drawCells() {
    const { side, cells, margin, pen } = this;
    const image = new ImageData(side, side);
    const seen = new Set();
    const known = new Map();
    for (let index = 0; index < side * side; index++) {
      // Rates that are the same to three digits get one colour, which is worked out once.
      const key = cells.getUint32(4 * index, true) & 0xffff8007;
      if (!known.has(key)) {
        known.set(key, this.colour(this.cell(index)));
        seen.add(key & 7);
      }
      const shade = known.get(key);
      for (let part = 0; part < 4; part++) image.data[4 * index + part] = part < 3 ? shade[part] : 255;
    }
    const small = Object.assign(document.createElement("canvas"), { width: side, height: side });
    small.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(small, margin, margin, GRID, GRID);
    return seen;
  }

  /** Rates in the cells where they fit; where cells are specks, a few bad ones are drawn larger. */
  drawDetail() {
    const { side, bytes, pitch, margin, pen } = this;
    const [bad, speck] = [[], this.fontSize / 5];
    pen.textAlign = "center";
    pen.font = `${Math.min(1.3 * this.fontSize, pitch / 3)}px sans-serif`;
    for (let index = 0; index < side * side; index++) {
      const [kind, x, y] = [bytes[4 * index] & 7, margin + ((index % side) + 0.5) * pitch, margin + (Math.floor(index / side) + 0.5) * pitch];
      if (pitch < speck && kind >= 4 && bad.length <= 50_000) bad.push([index, x, y]);
      if (pitch < 3 * this.fontSize || kind === 0) continue;
      const { rate } = this.cell(index);
      pen.fillStyle = kind >= 4 ? "#fff" : "#1b1f24";
      pen.fillText(kind === 5 ? "X" : kind === 6 ? "!" : rate.toPrecision(3), x, y, pitch);
    }
    for (const [index, x, y] of bad.length <= 50_000 ? bad : []) {
      pen.fillStyle = `rgb(${this.colour(this.cell(index))})`;
      pen.fillRect(x - speck / 2, y - speck / 2, speck, speck);
    }
  }

  drawAxes() {
    const { matrix, side, pitch, margin, pen } = this;
    pen.font = `${this.fontSize}px sans-serif`;
    pen.fillStyle = "#1b1f24";
    pen.strokeStyle = "#555e68";
    pen.strokeRect(margin, margin, GRID, GRID);
    // Rules that are closer than this would hide the cells.
    const hasRoom = new Set(matrix.switches).size * this.fontSize <= 1.5 * GRID;
    matrix.names.forEach((name, index) => {
      const at = margin + index * pitch;
      if (index > 0 && hasRoom && matrix.switches[index] !== matrix.switches[index - 1]) {
        pen.strokeRect(margin, at, GRID, 0);
        pen.strokeRect(at, margin, 0, GRID);
      }
      if (index % Math.ceil((side * this.fontSize * 1.6) / GRID) !== 0) return;
      pen.textAlign = "right";
      pen.fillText(name, margin - 8, at + pitch / 2, margin - 10);
      pen.save();
      pen.rotate(-Math.PI / 2);
      pen.textAlign = "left";
      pen.fillText(name, 8 - margin, at + pitch / 2, margin - 10);
      pen.restore();
    });
  }

  /** @param {MouseEvent} event */
  showTip(event) {
    const { matrix, side, pitch, margin, canvas } = this;
    const [tip, box] = [document.getElementById("tip"), canvas.getBoundingClientRect()];
    const place = (offset) => Math.floor(((offset * canvas.width) / box.width - margin) / pitch);
    const [from, to] = [place(event.clientY - box.top), place(event.clientX - box.left)];
    tip.hidden = event.type === "mouseleave" || Math.min(from, to) < 0 || Math.max(from, to) >= side;
    if (tip.hidden) return;
    const { kind, rail, rate } = this.cell(from * side + to);
    const lines = [
      `${matrix.names[from]} to ${matrix.names[to]}`,
      (kind !== 0 && rate > 1e-30 ? `${rateText(rate)}, ` : "") + KINDS[kind].meaning,
      kind !== 0 && matrix.rails.length > 1 && matrix.rails[rail],
      (matrix.switches[from] || matrix.switches[to]) && `${matrix.switches[from] ?? "?"} to ${matrix.switches[to] ?? "?"}`,
    ];
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
  }
}

/** @param {Set<number>} seen */
function drawLegend(seen) {
  KINDS.forEach(({ meaning, fast, slow }, kind) => {
    if (!seen.has(kind)) return;
    const [entry, swatch] = [document.createElement("span"), document.createElement("i")];
    swatch.style.background = `linear-gradient(to right, rgb(${fast}), rgb(${slow ?? fast}))`;
    entry.append(swatch, slow ? `${meaning} (darker is slower)` : meaning);
    document.querySelector("#map .legend").append(entry);
  });
}

const canvases = document.querySelectorAll("canvas");
const maps = JSON.parse(document.getElementById("matrices").textContent).map((matrix, index) => new HeatMap(matrix, canvases[index]));
drawLegend(new Set(maps.flatMap((map) => [...map.kinds])));
