// Keeps a page that is marked data-live up to date. It fetches the page again and
// changes only what differs, so that focus, scrolling and typing are left alone.

const shortestPause = 1500; // milliseconds
const patience = 20_000;
const staleAfter = 6000;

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

/** Goes to the ResourceManager that has taken over, if one has, and takes the session along. */
async function seekSuccessor() {
  const form = document.querySelector("#handover");
  if (!(form instanceof HTMLFormElement)) return false;
  /** @param {string} peer */
  const ask = async (peer) => {
    const response = await fetch(`${peer}/ui/active`, { redirect: "error", signal: AbortSignal.timeout(shortestPause) });
    return response.ok ? peer : Promise.reject(new Error(response.statusText));
  };
  const active = await Promise.any((form.dataset.peers ?? "").split(" ").map(ask)).catch(() => "");
  if (!active) return false;
  // Without this the browser would not say where the form comes from.
  document.head.append(Object.assign(document.createElement("meta"), { name: "referrer", content: "origin" }));
  form.querySelector("[name=next]")?.setAttribute("value", location.pathname + location.search);
  form.action = `${active}/ui/resume`;
  form.submit();
  return true;
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(patience) });
  // The session has ended, the thing is gone, or this ResourceManager has become a standby.
  const moved = response.type === "opaqueredirect";
  if ([401, 404].includes(response.status) || (moved && !(await seekSuccessor()))) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  document.title = page.title;
  if (fresh) keepingTail(() => morph(main, fresh));
}

/**
 * Says above the page how old it is, and puts times of day in place of "just now".
 * @param {HTMLElement} main
 * @param {Date} drawn
 * @param {string} why is empty while the page is fresh.
 */
function markStale(main, drawn, why) {
  const banner = /** @type {HTMLElement} */ (document.querySelector("#stale"));
  const text = why && `These figures are from ${drawn.toISOString().slice(11, 19)} UTC. ${why}`;
  if (banner.textContent === text) return;
  [banner.textContent, banner.hidden] = [text, !why];
  for (const time of why ? main.querySelectorAll("time") : []) time.textContent = time.title.slice(-12);
}

/**
 * @param {HTMLElement} main
 * @param {HTMLElement} button pauses the updates, and says how they fare.
 */
async function follow(main, button) {
  let [paused, failed, drawn, pause] = [false, false, new Date(), shortestPause];
  let waitingSince = 0; // for an answer
  // An update would take away text that is about to be copied.
  const selected = () => Boolean(getSelection()?.toString());
  const show = () => {
    const held = paused ? "Updates are paused." : selected() ? "Updates wait while text is selected." : "";
    const silent = failed || (waitingSince > 0 && Date.now() - waitingSince > staleAfter);
    const old = silent || Date.now() - drawn.getTime() > staleAfter;
    button.textContent = button.dataset.state = held ? "Paused" : silent ? "Offline" : "Live";
    button.hidden = !("live" in main.dataset);
    markStale(main, drawn, button.hidden || !old ? "" : held || (silent ? "The ResourceManager does not answer; trying again." : ""));
    return silent;
  };
  button.addEventListener("click", () => {
    paused = !paused;
    button.ariaPressed = String(paused);
    show();
  });
  show();
  setInterval(() => show() && !paused && !document.hidden && seekSuccessor(), shortestPause);
  while ("live" in main.dataset) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (paused || document.hidden || selected()) continue;
    waitingSince = Date.now();
    failed = await refresh(main).then(() => false, () => true);
    // A slow cluster is asked less often.
    pause = failed ? shortestPause : Math.min(Math.max(shortestPause, 5 * (Date.now() - waitingSince)), patience);
    [waitingSince, drawn] = [0, failed ? drawn : new Date()];
    show();
  }
}

const main = document.querySelector("main");
const button = document.getElementById("live");
document.querySelector("[data-tail]")?.scrollTo(0, 1e9);
if (main && button) follow(main, button);
