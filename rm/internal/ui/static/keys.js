// Keyboard shortcuts. Each is declared on the link or field that it leads to, as data-key.

const enabled = /** @type {HTMLInputElement | null} */ (document.querySelector("#shortcuts-on"));
let prefix = "";

/** @param {number} step moves the focus that many rows down. */
function moveRow(step) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, Math.min(at + step, rows.length - 1))]?.querySelector("a")?.focus();
}

/** @param {KeyboardEvent} event */
function press(event) {
  const typing = event.target instanceof HTMLElement && event.target.matches("input, textarea, select") && event.target;
  if (typing && event.key === "Escape") typing.blur();
  if (typing || !enabled?.checked || event.ctrlKey || event.metaKey || event.altKey) return;

  const keys = prefix + event.key;
  prefix = keys === "g" ? "g " : "";
  if (keys === "j" || keys === "k") return moveRow(keys === "j" ? 1 : -1);
  const target = document.querySelector(`[data-key="${CSS.escape(keys)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  if (target instanceof HTMLInputElement) target.focus();
  else target.click();
}

if (enabled) {
  enabled.checked = localStorage.getItem("shortcuts") !== "false";
  enabled.addEventListener("change", () => localStorage.setItem("shortcuts", String(enabled.checked)));
  document.addEventListener("keydown", press);
}
