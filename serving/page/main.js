// Switches between views and polls the service. A lost connection is shown prominently: it must not look like a quiet site.

import { isUnacknowledged } from "./alarm-card.js";
import { openAlarmDialog, refreshAlarmDialog, startAlarmDialog } from "./alarm-dialog.js";
import { showAlarms, startAlarmList } from "./alarms.js";
import { buildUrl, getWriteCount, requestJson } from "./api.js";
import { openCameraDialog, startCameraDialog, updateCameraDialog } from "./camera-dialog.js";
import { showCameras, startCameraGrid } from "./cameras.js";
import { getElement } from "./dom.js";
import { formatTime } from "./format.js";
import { refreshHistory, showCameraFilter, startHistory } from "./history.js";
import { refreshReport, startReport } from "./report.js";
import { playTone, startSound } from "./sound.js";
import { setSummary, showProblems, showSummary } from "./summary.js";
import { showEvents, showSystem, startSystemView } from "./system.js";
import { startTapGuard } from "./tap-guard.js";
import { startTrial } from "./trial.js";

const VIEW_LOADERS = { alarms: refreshHistory, report: refreshReport };
const views = [...document.querySelectorAll("[data-view]")];
let currentView;
let lastContactMs = Date.now();
let isPolling = false;
let needsAttention = false;

function showLocation() {
  const alarmId = new URLSearchParams(location.hash.slice(1)).get("alarm");
  if (alarmId) openAlarmDialog(alarmId);
  else getElement("alarm-dialog").close();
  if (alarmId && currentView) return;
  currentView = views.map((view) => view.dataset.view).find((name) => `#${name}` === location.hash) ?? "live";
  for (const view of views) view.hidden = view.dataset.view !== currentView;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${currentView}` ? "page" : null;
  VIEW_LOADERS[currentView]?.();
}

function showStatus(status) {
  needsAttention = status.alarms.some(isUnacknowledged);
  showSummary(status);
  showProblems(status);
  showAlarms(status);
  showCameras(status.cameras);
  showEvents(status.events);
  showSystem(status);
  showCameraFilter(status.cameras);
  updateCameraDialog(status.cameras);
}

async function refreshStatus() {
  if (isPolling) return;
  isPolling = true;
  try {
    const writeCount = getWriteCount();
    const status = await requestJson("v1/status");
    lastContactMs = Date.now();
    if (writeCount === getWriteCount()) showStatus(status);
    await refreshAlarmDialog();
  } catch (error) {
    needsAttention = true;
    if (error.status === 401) setSummary("lost", "Signed out: this page is out of date. Sign in again.");
    else setSummary("lost", `No contact with the service since ${formatTime(lastContactMs)}. This page is out of date.`);
    getElement("summary").onclick = error.status === 401 ? () => location.reload() : null;
    if (error.status === 401) document.querySelector("dialog[open]")?.close();
  } finally {
    isPolling = false;
  }
}

getElement("example").textContent = `curl --data-binary @frame.jpg '${buildUrl("v1/detect", { camera: "yard" })}'`;
startTapGuard();
startSound();
startAlarmList();
startAlarmDialog(() => history.replaceState(null, "", `#${currentView}`));
startCameraGrid(openCameraDialog);
startCameraDialog(refreshStatus);
startHistory();
startReport();
startSystemView();
startTrial();
addEventListener("hashchange", showLocation);
showLocation();
refreshStatus();

new Worker(buildUrl("page/timer.js")).onmessage = () => {
  if (needsAttention) playTone();
  refreshStatus();
};
