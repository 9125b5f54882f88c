// Keeps a page that is marked data-live up to date. It fetches the page again and
// changes only what differs, so that focus, scrolling and typing are left alone.

const shortestPause = 1500; // milliseconds
const patience = 20_000;

/**
 * Makes old look like fresh.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old instanceof HTMLFormElement || old.isEqualNode(fresh)) return;
  if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/**
 * Pairs children by id or else by kind and order. Moving a node would take the
 * focus from it, so those without a partner go first and the rest stay put.
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  /** @param {Node} node */
  const key = (node) => node.nodeName + (node instanceof Element ? `#${node.id}` : "");
  for (const parent of [old, fresh]) {
    for (const node of [...parent.childNodes]) {
      if (parent.matches("tbody") && node instanceof Text) node.remove();
    }
  }
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    const alike = spare.get(key(node)) ?? [];
    alike.push(node);
    spare.set(key(node), alike);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const partner = spare.get(key(node))?.pop();
    if (partner) morph(partner, node);
    return partner ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  const holder = wanted.find((node) => node.contains(document.activeElement));
  let next = old.firstChild;
  for (const node of wanted) {
    while (node === holder && next && next !== node) {
      const passed = next;
      next = next.nextSibling;
      passed.remove(); // it comes back after the holder
    }
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** @param {() => void} change keeps a log that was scrolled to its end there. */
function keepingTail(change) {
  const before = document.querySelector("[data-tail]");
  const atEnd = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 8;
  change();
  const after = document.querySelector("[data-tail]");
  if (after && atEnd) after.scrollTop = after.scrollHeight;
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(patience) });
  // The session has ended, the thing is gone, or another ResourceManager has taken over.
  if ([401, 404].includes(response.status) || response.type === "opaqueredirect") return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  document.title = page.title;
  if (fresh) keepingTail(() => morph(main, fresh));
}

/**
 * @param {HTMLElement} main
 * @param {HTMLElement} button pauses the updates, and says how they fare.
 */
async function follow(main, button) {
  let paused = false;
  /** @param {string} state */
  const say = (state) => {
    button.textContent = button.dataset.state = state;
    button.hidden = !("live" in main.dataset);
  };
  button.addEventListener("click", () => {
    paused = !paused;
    button.ariaPressed = String(paused);
    say(paused ? "Paused" : "Live");
  });
  say("Live");
  for (let pause = shortestPause; "live" in main.dataset; ) {
    await new Promise((resume) => setTimeout(resume, pause));
    // An update would take away text that is about to be copied.
    if (paused || document.hidden || getSelection()?.toString()) continue;
    const began = performance.now();
    const state = await refresh(main).then(() => "Live", () => "Offline");
    if (!paused) say(state);
    // A slow cluster is asked less often.
    pause = Math.min(Math.max(shortestPause, 5 * (performance.now() - began)), patience);
  }
}

const main = document.querySelector("main");
const button = document.getElementById("live");
document.querySelector("[data-tail]")?.scrollTo(0, 1e9);
if (main && button) follow(main, button);
