// A card for each camera, the most urgent first. Frames are loaded only for cards near the viewport.

import { buildUrl } from "./api.js";
import { createBadge, createElement, getElement, renderList, renderValues } from "./dom.js";
import { capitalize, formatTime } from "./format.js";
import { createBoxOverlay, showWhenLoaded } from "./images.js";

const CONDITIONS = { alarm: "Alarm", offline: "Offline", snoozed: "Snoozed", drift: "View changed", online: "Online", ended: "Ended" };
const MIN_CAMERAS_FOR_SEARCH = 9;
const nameOrder = new Intl.Collator([], { numeric: true });
const camerasByCard = new WeakMap();
const visibleCards = new WeakSet();
const observer = new IntersectionObserver(onVisibilityChange, { rootMargin: "200px" });
let cameras = [];
let onSelect;

export function startCameraGrid(selectCamera) {
  onSelect = selectCamera;
  getElement("camera-search").oninput = () => showCameras(cameras);
}

/** Return the key of `CONDITIONS` that describes a camera. */
export function getCondition(camera) {
  if (camera.state !== "online") return camera.state;
  if (camera.snoozed_until) return "snoozed";
  return camera.drift?.drift ? "drift" : "online";
}

export function showCameras(records) {
  const getRank = (camera) => Object.keys(CONDITIONS).indexOf(getCondition(camera));
  cameras = records.toSorted((a, b) => getRank(a) - getRank(b) || nameOrder.compare(a.camera, b.camera));
  const search = getElement("camera-search");
  search.hidden = cameras.length < MIN_CAMERAS_FOR_SEARCH && !search.value;
  const cards = renderList(getElement("cameras"), cameras, (camera) => camera.camera, createCard);
  cards.forEach((card, index) => {
    const camera = cameras[index];
    camerasByCard.set(card, camera);
    card.className = `card camera ${getCondition(camera)}`;
    card.hidden = !camera.camera.toLowerCase().includes(search.value.trim().toLowerCase());
    showCameraStatus(card.querySelector(".status"), camera);
    if (visibleCards.has(card)) showCameraFrame(card.firstChild, camera, 22);
  });
}

export function showCameraFrame(figure, camera, lineCount) {
  if (!camera.seen_at) return;
  const url = buildUrl("v1/cameras/frame", { camera: camera.camera, at: camera.seen_at });
  showWhenLoaded(figure, url, `The last frame of ${camera.camera}`, () => createBoxOverlay(camera, lineCount));
}

export function showCameraStatus(container, camera) {
  const condition = getCondition(camera);
  const lines = [
    ["badge", CONDITIONS[condition], condition],
    ["seen", camera.seen_at ? formatTime(camera.seen_at) : "No frame yet"],
  ];
  const addNote = (text) => lines.push(["note", text]);
  if (camera.state === "offline" && camera.open_alarms) addNote("Its alarm is still open.");
  if (camera.state === "offline" && camera.reason) addNote(capitalize(camera.reason));
  if (camera.snoozed_until) addNote(`Snoozed: no new alarm until ${formatTime(camera.snoozed_until)}.`);
  if (camera.drift?.drift) camera.drift.reasons.forEach(addNote);
  if (camera.drift?.unfamiliar) addNote("This view is unlike the training images.");
  container.classList.add("status");
  renderValues(container, lines, ([kind, text, tone]) =>
    kind === "badge" ? createBadge(tone, text) : createElement("p", { className: kind }, text),
  );
}

function createCard({ camera }) {
  const button = createElement("button", { onclick: () => onSelect(camerasByCard.get(card)) }, camera);
  const status = createElement("div", { className: "status" });
  const text = createElement("div", { className: "text" }, createElement("h3", {}, button), status);
  const card = createElement("article", {}, createElement("figure", { onclick: button.onclick }), text);
  observer.observe(card);
  return card;
}

function onVisibilityChange(entries) {
  for (const { target: card, isIntersecting } of entries) {
    if (isIntersecting) {
      visibleCards.add(card);
      showCameraFrame(card.firstChild, camerasByCard.get(card), 22);
    } else {
      visibleCards.delete(card);
    }
  }
}
