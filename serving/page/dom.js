// DOM helpers. Text enters the page only as text nodes, never as markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const createBadge = (tone, text) => createElement("span", { className: `badge ${tone}` }, text);

/** Set the text only if it differs: a screen reader announces each change. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Make `parent` show `items`, and return their nodes. Only new keys are created, so images and focus are kept. */
export function renderList(parent, items, getKey, createNode) {
  const focused = document.activeElement;
  const existing = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  const nodes = items.map((item) => {
    const key = JSON.stringify(getKey(item));
    const node = existing.get(key) ?? createNode(item);
    node.dataset.key = key;
    existing.delete(key);
    return node;
  });
  existing.forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index]);
  });
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  return nodes;
}

/** Like `renderList`, for items without state: a node is created again whenever its item changes. */
export const renderValues = (parent, items, createNode) => renderList(parent, items, (item) => item, createNode);

/** Run the async `handler` on a click, one call at a time, and pass its error message to `showError`. */
export function onClick(button, handler, showError) {
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await handler();
    } catch (error) {
      showError(error.message);
    } finally {
      button.ariaBusy = null;
    }
  });
}
