// One camera's controls: snooze, missed fires, masks and zones, drift and removal.

import { buildUrl, requestJson } from "./api.js";
import { showCameraFrame, showCameraStatus } from "./cameras.js";
import { createElement, getElement, onClick, setText } from "./dom.js";
import { formatTime } from "./format.js";
import { createImage } from "./images.js";
import { getRegions, loadRegions, startRegionEditor } from "./region-editor.js";

const dialog = getElement("camera-dialog");
const slider = getElement("missed-position");
let cameraName;
let recentFrames = [];

const callCameraApi = (path, { query, ...options } = {}) => requestJson(path, { ...options, query: { camera: cameraName, ...query } });

export function startCameraDialog(refreshStatus) {
  const handlers = {
    snooze: () => callCameraApi("v1/cameras/snooze", { method: "POST", query: { duration_s: getElement("snooze-duration").value } }),
    "cancel-snooze": () => callCameraApi("v1/cameras/snooze", { method: "DELETE" }),
    "accept-view": () => callCameraApi("v1/drift/accept", { method: "POST" }).then(() => showMessage("Learning the new view.")),
    "open-missed": openMissedPanel,
    "report-missed": reportMissedFire,
    "open-regions": openRegionPanel,
    "save-regions": saveRegions,
    "open-removal": () => showPanel("camera-removal"),
    "remove-camera": () => callCameraApi("v1/cameras", { method: "DELETE" }).then(() => dialog.close()),
  };
  for (const [id, handler] of Object.entries(handlers)) {
    const runHandler = async () => {
      showMessage("");
      await handler();
      refreshStatus();
    };
    onClick(getElement(id), runHandler, (message) => showMessage(message, "failure"));
  }
  for (const button of dialog.querySelectorAll("[data-back]")) button.onclick = () => showPanel("camera-overview");
  slider.oninput = showRecentFrame;
  startRegionEditor();
}

export function openCameraDialog(camera) {
  cameraName = camera.camera;
  setText(getElement("camera-title"), cameraName);
  getElement("camera-frame").replaceWith(createElement("figure", { id: "camera-frame" })); // discards a pending load
  getElement("drift-report").href = buildUrl("v1/drift/report", { camera: cameraName });
  showPanel("camera-overview");
  dialog.showModal();
  updateCameraDialog([camera]);
}

export function updateCameraDialog(cameras) {
  const camera = dialog.open && cameras.find((record) => record.camera === cameraName);
  if (!camera) return;
  showCameraFrame(getElement("camera-frame"), camera, 44);
  showCameraStatus(getElement("camera-status"), camera);
  getElement("cancel-snooze").hidden = !camera.snoozed_until;
  getElement("camera-drift").hidden = !camera.drift?.drift && !camera.drift?.unfamiliar;
  getElement("accept-view").hidden = !camera.drift?.drift;
  getElement("open-missed").disabled = getElement("open-regions").disabled = !camera.seen_at;
}

function showMessage(text, className = "") {
  Object.assign(getElement("camera-message"), { textContent: text, className });
}

function showPanel(id) {
  for (const panel of dialog.querySelectorAll("[data-panel]")) panel.hidden = panel.id !== id;
  showMessage("");
  dialog.querySelector(".heading button").focus(); // the button that had the focus is now hidden
}

async function openMissedPanel() {
  recentFrames = (await callCameraApi("v1/cameras/frames")).frames;
  if (!recentFrames.length) throw new Error("No recent frame of this camera is stored.");
  slider.max = recentFrames.length - 1;
  slider.value = slider.max;
  showRecentFrame();
  showPanel("camera-missed");
}

function showRecentFrame() {
  const { frame, at } = recentFrames[slider.value];
  const url = buildUrl("v1/cameras/frame", { camera: cameraName, frame });
  getElement("missed-frame").replaceChildren(createImage(url, `Frame at ${formatTime(at)}`));
  getElement("missed-time").value = slider.ariaValueText = formatTime(at);
}

async function reportMissedFire() {
  await callCameraApi("v1/missed", { method: "POST", query: { frame: recentFrames[slider.value].frame } });
  showPanel("camera-overview");
  showMessage("Reported, and kept for labelling. To withdraw it, show missed fires in the Alarms view.");
}

async function openRegionPanel() {
  const regions = await callCameraApi("v1/cameras/regions");
  const image = createImage(buildUrl("v1/cameras/frame", { camera: cameraName, at: Date.now() }), `The last frame of ${cameraName}`);
  loadRegions(regions, image);
  showPanel("camera-regions");
}

async function saveRegions() {
  await callCameraApi("v1/cameras/regions", { method: "PUT", body: JSON.stringify(getRegions()) });
  showPanel("camera-overview");
  showMessage("Masks and zones are saved.");
}
