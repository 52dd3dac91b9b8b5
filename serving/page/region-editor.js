// Edits a camera's masks and zones on its frame. Coordinates are fractions of the frame's width and height.

import { createElement, createSvgElement, getElement } from "./dom.js";

const MIN_SIDE = 0.02;
const KEY_STEP = 0.01;
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MASK_LABELS = { "": "Ignore both", smoke: "Ignore smoke", fire: "Ignore fire" };
const canvas = getElement("region-canvas");
let regions = []; // { kind: "mask", area, label } or { kind: "zone", area, name }
let selected;

const clampCoordinate = (value) => Math.round(1000 * Math.min(1, Math.max(0, value))) / 1000;
const makeRectangle = ([x1, y1], [x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
const getTitle = (region) => `${region.kind === "mask" ? "Mask" : "Zone"} ${regions.indexOf(region) + 1}`;

export function startRegionEditor() {
  getElement("add-region").onclick = () => {
    addRegion(makeRectangle([0.35, 0.35], [0.65, 0.65]));
    canvas.querySelector(".corner").focus();
  };
  canvas.onpointerdown = (event) => event.target.closest(".corner") || drawRectangle(event);
}

export function loadRegions({ masks, zones }, image) {
  regions = [...masks.map((mask) => ({ kind: "mask", ...mask })), ...zones.map((zone) => ({ kind: "zone", ...zone }))];
  selected = undefined;
  image.draggable = false;
  image.addEventListener("load", () => canvas.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight));
  getElement("region-frame").replaceChildren(image);
  renderEditor();
}

export function getRegions() {
  const listKind = (expectedKind) => regions.filter(({ kind }) => kind === expectedKind).map(({ kind, ...region }) => region);
  return { masks: listKind("mask"), zones: listKind("zone") };
}

function addRegion(area) {
  const kind = getElement("region-kind").value;
  selected = kind === "mask" ? { kind, area, label: null } : { kind, area, name: `zone ${regions.length + 1}` };
  regions.push(selected);
  renderEditor();
}

function getPoint({ clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map(clampCoordinate);
}

/** Call `onMove` with each pointer position until the pointer is released. */
function trackPointer(event, onMove) {
  event.preventDefault();
  canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (move) => onMove(getPoint(move));
  canvas.onlostpointercapture = () => (canvas.onpointermove = null);
}

function drawRectangle(event) {
  const start = getPoint(event);
  let isAdded = false;
  trackPointer(event, (point) => {
    if (point.some((value, axis) => Math.abs(value - start[axis]) < MIN_SIDE)) return;
    if (!isAdded) addRegion(makeRectangle(start, point));
    isAdded = true;
    selected.area = makeRectangle(start, point);
    updateShapes();
  });
}

function renderEditor() {
  const corners = selected?.area.map((_, index) => createCorner(index)) ?? [];
  const svg = createSvgElement("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
  getElement("region-shapes").replaceChildren(svg, ...corners);
  getElement("regions").replaceChildren(...regions.map(createRow));
  updateShapes();
}

function updateShapes() {
  const polygons = regions.map((region) =>
    createSvgElement("polygon", { class: `${region.kind} ${region === selected ? "selected" : ""}`, points: region.area.join(" ") }),
  );
  canvas.querySelector("svg").replaceChildren(...polygons);
  canvas.querySelectorAll(".corner").forEach((corner, index) => {
    [corner.style.left, corner.style.top] = selected.area[index].map((value) => `${100 * value}%`);
  });
}

function createCorner(index) {
  const moveCorner = (point) => {
    selected.area[index] = point;
    updateShapes();
  };
  return createElement("button", {
    className: "corner",
    ariaLabel: `Corner ${index + 1} of ${getTitle(selected)}`,
    onpointerdown: (event) => trackPointer(event, moveCorner),
    onkeydown: (event) => {
      const direction = ARROW_KEYS[event.key];
      if (!direction) return;
      event.preventDefault();
      const step = event.shiftKey ? 10 * KEY_STEP : KEY_STEP;
      moveCorner(selected.area[index].map((value, axis) => clampCoordinate(value + step * direction[axis])));
    },
  });
}

function createRow(region) {
  const title = getTitle(region);
  const createButton = (text, ariaLabel, change) => {
    const onclick = () => {
      selected = region;
      change();
      renderEditor();
      (canvas.querySelector(".corner") ?? getElement("add-region")).focus();
    };
    return createElement("button", { onclick, ariaLabel }, text);
  };
  const deleteRegion = () => {
    regions.splice(regions.indexOf(region), 1);
    selected = undefined;
  };
  return createElement(
    "li",
    { className: `buttons ${region.kind} ${region === selected ? "selected" : ""}` },
    createButton(title, `Edit ${title}`, () => {}),
    region.kind === "mask" ? createLabelSelect(region, title) : createNameInput(region, title),
    createButton("Add corner", `Add corner to ${title}`, () => splitLongestEdge(region.area)),
    createButton("Delete", `Delete ${title}`, deleteRegion),
  );
}

function createLabelSelect(mask, title) {
  const options = Object.entries(MASK_LABELS).map(([value, text]) => new Option(text, value, false, value === (mask.label ?? "")));
  const onchange = ({ target }) => (mask.label = target.value || null);
  return createElement("select", { ariaLabel: `Class of ${title}`, onchange }, ...options);
}

function createNameInput(zone, title) {
  const oninput = ({ target }) => (zone.name = target.value.trim());
  return createElement("input", { ariaLabel: `Name of ${title}`, value: zone.name, maxLength: 100, oninput });
}

function splitLongestEdge(area) {
  const edges = area.map((start, index) => [start, area[(index + 1) % area.length]]);
  const lengths = edges.map(([start, end]) => Math.hypot(end[0] - start[0], end[1] - start[1]));
  const index = lengths.indexOf(Math.max(...lengths));
  const [start, end] = edges[index];
  area.splice(index + 1, 0, start.map((value, axis) => clampCoordinate((value + end[axis]) / 2)));
}
