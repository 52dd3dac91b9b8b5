// The Alarms view: alarms, rejected candidates and missed fires, filtered and paged.

import { createAlarmCard, describeOutcome, formatAlarmTitle, updateAlarmCard } from "./alarm-card.js";
import { buildUrl, requestJson } from "./api.js";
import { createElement, getElement, onClick, renderList, renderValues, setText } from "./dom.js";
import { formatPercent, formatTime, joinParts } from "./format.js";
import { createBoxOverlay, createImage } from "./images.js";

const PAGE_SIZE = 12;
const HINTS = {
  alarms: "",
  rejected: "The detector proposed these, and the verifier rejected them, so they raised no alarm.",
  missed: "Fires that raised no alarm. To report one, open its camera in the Live view.",
};
const filters = getElement("filters").elements;
let cursors = [undefined]; // of each page up to the current one
let nextCursor;
let requestCount = 0;

export function startHistory() {
  const goToPage = (newCursors) => {
    cursors = newCursors;
    nextCursor = undefined;
    refreshHistory();
  };
  getElement("filters").onchange = () => goToPage([undefined]);
  getElement("older").onclick = () => nextCursor && goToPage([...cursors, nextCursor]);
  getElement("newer").onclick = () => cursors.length > 1 && goToPage(cursors.slice(0, -1));
  document.addEventListener("alarmchange", ({ detail }) => {
    const card = [...getElement("history").children].find((node) => node.dataset.key === JSON.stringify(detail.alarm));
    if (card) updateAlarmCard(card, detail);
  });
}

export function showCameraFilter(cameras) {
  const names = ["", ...cameras.map((camera) => camera.camera)];
  renderValues(filters.camera, names, (value) => createElement("option", { value }, value || "All cameras"));
}

/** Load the current page. It is not polled, so that its cards stay in position. */
export async function refreshHistory() {
  const requestIndex = ++requestCount;
  const kind = filters.kind.value;
  const query = { limit: PAGE_SIZE, camera: filters.camera.value, before: cursors.at(-1) };
  if (kind === "alarms") {
    const [since, until] = [getMidnight(filters.from.value, 0), getMidnight(filters.to.value, 1)];
    Object.assign(query, { verdict: filters.verdict.value, since, until });
  }
  for (const field of document.querySelectorAll("[data-alarms-only]")) field.hidden = kind !== "alarms";
  try {
    const page = await requestJson(`v1/${kind}`, { query });
    if (requestIndex === requestCount) showPage(kind, page);
  } catch (error) {
    setText(getElement("history-hint"), error.message);
  }
}

function showPage(kind, page) {
  if (kind === "alarms") {
    const cards = renderList(getElement("history"), page.alarms, (alarm) => alarm.alarm, createAlarmCard);
    cards.forEach((card, index) => updateAlarmCard(card, page.alarms[index]));
  } else {
    renderList(getElement("history"), page[kind], (record) => record.id, createRecordCard);
  }
  nextCursor = page.next;
  setText(getElement("history-hint"), HINTS[kind]);
  setText(getElement("page-number"), `Page ${cursors.length}`);
  getElement("newer").disabled = cursors.length === 1;
  getElement("older").disabled = !nextCursor;
}

/** Return the local midnight `dayOffset` days after `date` (YYYY-MM-DD), in ISO format. */
function getMidnight(date, dayOffset) {
  if (!date) return undefined;
  const midnight = new Date(`${date}T00:00`);
  midnight.setDate(midnight.getDate() + dayOffset);
  return midnight.toISOString();
}

function createRecordCard(record) {
  const path = `v1/${record.kind}/${encodeURIComponent(record.id)}`;
  const title = record.kind === "missed" ? `Missed fire at ${record.camera}` : `Rejected: ${formatAlarmTitle(record)}`;
  const overlay = record.box && createBoxOverlay({ ...record, detections: [record] }, 26);
  const figure = createElement("figure", {}, createImage(buildUrl(`${path}/image`), title), overlay);
  const facts = joinParts(formatTime(record.at), record.score && formatPercent(record.score));
  const text = createElement("div", { className: "text" }, createElement("h3", {}, title), createElement("p", {}, facts));
  if (record.kind === "missed") {
    const button = createElement("button", {}, "Withdraw this report");
    onClick(button, () => requestJson(path, { method: "DELETE" }).then(refreshHistory), alert);
    text.append(createElement("p", {}, describeOutcome(record)), createElement("div", { className: "buttons" }, button));
  }
  return createElement("article", { className: "card record" }, figure, text);
}
