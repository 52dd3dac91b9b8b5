// The Try view: detects in an image that is dropped, pasted or chosen.

import { requestBlob, requestJson } from "./api.js";
import { createBadge, createElement, getElement } from "./dom.js";
import { formatPercent } from "./format.js";
import { createBoxOverlay } from "./images.js";

let latestFile;

export function startTrial() {
  getElement("file").onchange = ({ target }) => {
    analyzeFile(target.files[0]);
    target.value = "";
  };
  document.onpaste = (event) => analyzeFile(event.clipboardData.files[0]);
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    event.preventDefault();
    getElement("drop").classList.toggle("ready", event.type === "dragover");
    if (event.type === "drop") analyzeFile(event.dataTransfer.files[0]);
  };
}

/** The service renders the preview, because browsers cannot show TIFF or HEIC, and ignore a WebP's orientation. */
async function analyzeFile(file) {
  if (!file) return;
  latestFile = file;
  location.hash = "try";
  const showResult = (...nodes) => file === latestFile && getElement("trial").replaceChildren(...nodes);
  showResult(createElement("p", {}, `Analysing ${file.name}…`));
  try {
    const result = await requestJson("v1/detect", { method: "POST", body: file, query: { verify: "true" } });
    const preview = await requestBlob("v1/preview", { method: "POST", body: file, query: { frame: result.frame } });
    const image = createElement("img", { src: URL.createObjectURL(preview), alt: file.name });
    image.onload = () => URL.revokeObjectURL(image.src);
    showResult(createElement("figure", {}, image, createBoxOverlay(result, 40)), createCaption(file, result));
  } catch (error) {
    showResult(createElement("p", { className: "failure" }, `${file.name}: ${error.message}`));
  }
}

function createCaption(file, { width, height, detections }) {
  const badges = detections.map(({ label, score }) => createBadge(label, `${label} ${formatPercent(score)}`));
  if (!badges.length) badges.push(createBadge("online", "No fire or smoke found"));
  return createElement("p", {}, ...badges, createElement("small", {}, `${file.name}, ${width} × ${height}`));
}
