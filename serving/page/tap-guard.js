// Ignores a tap on a `data-guarded` button that has just appeared, moved or changed: it was aimed at something else.

const GUARD_MS = 900;
const states = new WeakMap();

export function startTapGuard() {
  new MutationObserver(checkButtons).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
  let guardedAtPress = false;
  const isGuarded = (event) => Boolean(event.target.closest("[data-guarded][aria-disabled]"));
  document.addEventListener("pointerdown", (event) => (guardedAtPress = isGuarded(event)), true);
  document.addEventListener(
    "click",
    (event) => {
      const isPointerClick = event.detail > 0; // keyboard focus moves with its button, so it needs no guard
      if (isPointerClick && (guardedAtPress || isGuarded(event))) event.stopPropagation();
    },
    true,
  );
}

function checkButtons() {
  const buttons = [...document.querySelectorAll("[data-guarded]")];
  const signatures = buttons.map((button) => {
    const { left, top, width } = button.getBoundingClientRect();
    const scrollOffset = button.closest("dialog")?.scrollTop ?? scrollY;
    return width ? [Math.round(left), Math.round(top + scrollOffset), button.textContent].join() : "hidden";
  });
  buttons.forEach((button, index) => {
    const state = states.get(button);
    if (state?.signature === signatures[index]) return;
    clearTimeout(state?.timeout);
    button.ariaDisabled = "true";
    states.set(button, { signature: signatures[index], timeout: setTimeout(() => (button.ariaDisabled = null), GUARD_MS) });
  });
}
