// Images that are requested again after a failure, and the boxes drawn over them.

import { createElement, createSvgElement } from "./dom.js";
import { formatPercent } from "./format.js";

const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 30000;
const CHARACTER_WIDTH = 0.6; // of the font size

/** Create an image that retries with exponential backoff for as long as it is in the document. */
export function createImage(url, alt) {
  const image = createElement("img", { alt, loading: "lazy", src: url });
  let delayMs = FIRST_RETRY_MS;
  image.onload = () => image.classList.remove("failed");
  image.onerror = () => {
    image.classList.add("failed");
    setTimeout(() => image.isConnected && (image.src = url), delayMs);
    delayMs = Math.min(2 * delayMs, MAX_RETRY_MS);
  };
  return image;
}

/** Show `url` in `figure` once it has loaded, together with `createOverlay()`. After a failure, the next call retries. */
export function showWhenLoaded(figure, url, alt, createOverlay = () => "") {
  if (figure.dataset.url === url || figure.dataset.loading) return;
  const image = createElement("img", { alt });
  Object.assign(figure.dataset, { url, loading: "true" });
  const timeout = setTimeout(() => image.onerror(), MAX_RETRY_MS);
  image.onload = image.onerror = (event) => {
    clearTimeout(timeout);
    image.onload = image.onerror = null;
    delete figure.dataset.loading;
    if (event?.type === "load") figure.replaceChildren(image, createOverlay());
    else delete figure.dataset.url;
  };
  image.src = url;
}

/** Create the SVG of a frame's boxes. `lineCount` is the number of label heights that fit in the figure's width. */
export function createBoxOverlay({ width, height, detections }, lineCount) {
  const fontSize = Math.max(width, (height * 16) / 9) / lineCount;
  const boxes = [];
  const labels = [];
  const occupied = [];
  for (const { label, score, box } of detections.toSorted((a, b) => b.score - a.score)) {
    const [left, top, right, bottom] = box;
    boxes.unshift(createSvgElement("rect", { class: label, x: left, y: top, width: right - left, height: bottom - top }));
    const text = `${label} ${formatPercent(score)}`;
    const area = findLabelArea(box, text.length * CHARACTER_WIDTH * fontSize, 1.4 * fontSize, width, height, occupied);
    if (!area) continue;
    occupied.push(area);
    labels.push(createSvgElement("text", { x: area[0], y: area[1] + fontSize, "font-size": fontSize }, text));
  }
  return createSvgElement("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true }, ...boxes, ...labels);
}

/** Return a free area above, below or inside `box`, or undefined if labels of higher scores take all three. */
function findLabelArea([left, top, , bottom], labelWidth, labelHeight, width, height, occupied) {
  const x = Math.max(0, Math.min(left, width - labelWidth));
  const intersects = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
  return [top - labelHeight, bottom, top]
    .filter((y) => y >= 0 && y + labelHeight <= height)
    .map((y) => [x, y, x + labelWidth, y + labelHeight])
    .find((area) => !occupied.some((other) => intersects(area, other)));
}
