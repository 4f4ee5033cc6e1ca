// Draws the matrix that map.rs packs, and says what is under the pointer.
"use strict";

/** @typedef {[number, number, number]} Colour */
/** @type {{names: string[], switches: ?string[], rails: string[], best: number, mark: ?number, cells: string}} */
const matrix = JSON.parse(document.getElementById("matrix").textContent);
const side = matrix.names.length;
const packed = atob(matrix.cells);
const bytes = new Uint8Array(packed.length);
for (let index = 0; index < packed.length; index++) bytes[index] = packed.charCodeAt(index);
const cells = new DataView(bytes.buffer);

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

/** @param {number} index */
function cell(index) {
  const low = bytes[4 * index];
  const kind = low & 7;
  return { kind, rail: low >> 3, rate: kind === 5 ? 0 : cells.getFloat32(4 * index, true) };
}

/** @param {{kind: number, rate: number}} cell @returns {Colour} */
function colour({ kind, rate }) {
  const { fast, slow = fast } = KINDS[kind];
  const mark = matrix.mark ?? 0;
  const [top, bottom] = kind === 4 ? [mark, 0] : [matrix.best, Math.min(mark, 0.95 * matrix.best)];
  const share = Math.min(1, Math.max(0, (top - rate) / (top - bottom) || 0));
  return [0, 1, 2].map((part) => fast[part] + share * (slow[part] - fast[part]));
}

/** @param {number} gbps @returns {string} */
function rateText(gbps) {
  return gbps >= 1 ? `${gbps.toFixed(gbps >= 10 ? 1 : 2)} Gb/s` : `${(gbps * 1000).toFixed(1)} Mb/s`;
}

const MARGIN = 150;
const GRID = 1024;
const pitch = GRID / side;
const canvas = document.querySelector("#map canvas");
canvas.width = canvas.height = MARGIN + GRID + 2;
const pen = canvas.getContext("2d");

/** @returns {Set<number>} the kinds that occur */
function drawCells() {
  const image = new ImageData(side, side);
  const seen = new Set();
  const known = new Map();
  for (let index = 0; index < side * side; index++) {
    // Rates that are the same to three digits get one colour, which is worked out once.
    const key = cells.getUint32(4 * index, true) & 0xffff8007;
    if (!known.has(key)) {
      known.set(key, colour(cell(index)));
      seen.add(key & 7);
    }
    const shade = known.get(key);
    for (let part = 0; part < 4; part++) image.data[4 * index + part] = part < 3 ? shade[part] : 255;
  }
  const small = Object.assign(document.createElement("canvas"), { width: side, height: side });
  small.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(small, MARGIN, MARGIN, GRID, GRID);
  return seen;
}

/** Rates in the cells where they fit; where cells are specks, a few bad ones are drawn larger. */
function drawDetail() {
  const bad = [];
  pen.textAlign = "center";
  pen.font = `${Math.min(26, pitch / 3)}px sans-serif`;
  for (let index = 0; index < side * side; index++) {
    const [kind, x, y] = [bytes[4 * index] & 7, MARGIN + ((index % side) + 0.5) * pitch, MARGIN + (Math.floor(index / side) + 0.5) * pitch];
    if (pitch < 4 && kind >= 4 && bad.length <= 50_000) bad.push([index, x, y]);
    if (pitch < 60 || kind === 0) continue;
    const { rate } = cell(index);
    pen.fillStyle = kind >= 4 ? "#fff" : "#1b1f24";
    pen.fillText(kind === 5 ? "X" : kind === 6 ? "!" : rate.toPrecision(3), x, y, pitch);
  }
  for (const [index, x, y] of bad.length <= 50_000 ? bad : []) {
    pen.fillStyle = `rgb(${colour(cell(index))})`;
    pen.fillRect(x - 2, y - 2, 4, 4);
  }
}

function drawAxes() {
  pen.font = "20px sans-serif";
  pen.fillStyle = "#1b1f24";
  pen.strokeStyle = "#555e68";
  pen.strokeRect(MARGIN, MARGIN, GRID, GRID);
  matrix.names.forEach((name, index) => {
    const at = MARGIN + index * pitch;
    if (index > 0 && matrix.switches[index] !== matrix.switches[index - 1]) {
      pen.strokeRect(MARGIN, at, GRID, 0);
      pen.strokeRect(at, MARGIN, 0, GRID);
    }
    if (index % Math.ceil(side / 32) !== 0) return;
    pen.textAlign = "right";
    pen.fillText(name, MARGIN - 8, at + pitch / 2, MARGIN - 10);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.textAlign = "left";
    pen.fillText(name, 8 - MARGIN, at + pitch / 2, MARGIN - 10);
    pen.restore();
  });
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

/** @param {MouseEvent} event */
function showTip(event) {
  const [tip, box] = [document.getElementById("tip"), canvas.getBoundingClientRect()];
  const place = (offset) => Math.floor(((offset * canvas.width) / box.width - MARGIN) / pitch);
  const [from, to] = [place(event.clientY - box.top), place(event.clientX - box.left)];
  tip.hidden = event.type === "mouseleave" || Math.min(from, to) < 0 || Math.max(from, to) >= side;
  if (tip.hidden) return;
  const { kind, rail, rate } = cell(from * side + to);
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

pen.textBaseline = "middle";
drawLegend(drawCells());
drawDetail();
drawAxes();
canvas.addEventListener("mousemove", showTip);
canvas.addEventListener("mouseleave", showTip);
