// The site report: one row for each camera, and their total.

import { requestJson } from "./api.js";
import { createElement, getElement } from "./dom.js";

const numberFormat = new Intl.NumberFormat([], { maximumSignificantDigits: 3 });
const formatNumber = (value) => (value === null ? "–" : numberFormat.format(value));
const COLUMNS = {
  "Hours watched": (row) => formatNumber(row.hours_watched),
  Uptime: (row) => (row.uptime === null ? "–" : `${(Math.floor(1000 * row.uptime) / 10).toFixed(1)}%`),
  Alarms: (row) => row.alarms,
  Real: (row) => row.real,
  False: (row) => row.false,
  "Not reviewed": (row) => row.unreviewed,
  "Missed fires": (row) => row.missed,
  "False per camera-day": (row) => formatNumber(row.false_per_day),
  "95% interval": (row) => row.false_per_day_interval?.map(formatNumber).join(" to ") ?? "–",
  "At most": (row) => formatNumber(row.max_false_per_day),
};

export function startReport() {
  const headings = ["Camera", ...Object.keys(COLUMNS)].map((text) => createElement("th", { scope: "col" }, text));
  getElement("report").tHead.append(createElement("tr", {}, ...headings));
  getElement("report-days").onchange = refreshReport;
}

export async function refreshReport() {
  const table = getElement("report");
  try {
    const { cameras, total } = await requestJson("v1/report", { query: { days: getElement("report-days").value } });
    table.tBodies[0].replaceChildren(...cameras.map((row) => createRow(row.camera, row)));
    table.tFoot.replaceChildren(createRow("All cameras", total));
  } catch (error) {
    table.tBodies[0].replaceChildren();
    table.tFoot.replaceChildren(createElement("tr", {}, createElement("th", { className: "failure" }, error.message)));
  }
}

function createRow(name, row) {
  const cells = Object.entries(COLUMNS).map(([heading, formatCell]) => {
    const cell = createElement("td", {}, String(formatCell(row)));
    cell.dataset.heading = heading; // shown at phone width, where the table has no header
    return cell;
  });
  return createElement("tr", {}, createElement("th", { scope: "row" }, name), ...cells);
}
