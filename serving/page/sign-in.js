// Exchanges the token for a session cookie. The service sends this page in place of the console, at the same URL.

import { requestJson } from "./api.js";
import { getElement } from "./dom.js";

getElement("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  try {
    await requestJson("v1/session", { method: "POST", body: JSON.stringify({ token: getElement("token").value }) });
    location.reload();
  } catch (error) {
    getElement("message").textContent = error.message;
    getElement("token").select();
  }
};
