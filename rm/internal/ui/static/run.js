// The form that runs a job. The server draws it from its entries. This script uploads
// files, has the form fitted to its bundle, and keeps the entries while the tab is open.

let form = /** @type {HTMLFormElement} */ (document.querySelector("#run"));
const draftKey = `job of ${form.dataset.user}`;
const blankUpload = /** @type {HTMLTemplateElement} */ (document.querySelector("#upload"));
let busy = 0;
let latestDrawing = 0;

/** @param {string} selector */
const find = (selector) => /** @type {HTMLInputElement} */ (form.querySelector(selector));

function entries() {
  const all = new URLSearchParams();
  for (const [name, value] of new FormData(form)) all.append(name, String(value));
  return all;
}

const save = () => sessionStorage.setItem(draftKey, String(entries()));

/**
 * Keeps the form from being sent while some work is under way, and says how that ended.
 * @param {string} doing
 * @param {() => Promise<void>} work
 */
async function whileBusy(doing, work) {
  busy++;
  find("#submit").disabled = true;
  find("#status").textContent = doing;
  const failure = await work().then(
    () => "",
    (error) => error.message,
  );
  find("#submit").disabled = --busy > 0;
  if (failure || !busy) find("#status").textContent = "";
  if (failure) complain(failure);
}

/** @param {string} text */
function complain(text) {
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert", textContent: text });
  find("#uploads").after(notice);
}

/**
 * Has the server draw the form for some entries.
 * @param {"show" | "fit"} how
 * @param {URLSearchParams} body
 */
async function redraw(how, body) {
  const drawing = ++latestDrawing;
  const response = await fetch(`/ui/run?do=${how}`, { method: "POST", body });
  if (response.status === 401) return location.assign("/ui/run");
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("#run");
  if (!(fresh instanceof HTMLFormElement)) throw new Error(`The ResourceManager answered with status ${response.status}.`);
  if (drawing !== latestDrawing) return;
  const old = form;
  const focused = document.activeElement?.getAttribute("name");
  old.replaceWith((form = fresh));
  if (how === "fit") carryOver(old);
  if (focused) find(`[name="${CSS.escape(focused)}"]`)?.focus();
  save();
}

/** @param {HTMLFormElement} old has what was typed or uploaded while the server worked. */
function carryOver(old) {
  find("#uploads").replaceWith(old.querySelector("#uploads") ?? "");
  if (old.querySelector("#more[open]")) find("#more").setAttribute("open", "");
  for (const control of old.querySelectorAll("[name]:not([type=hidden])")) {
    const { name, value, checked } = /** @type {HTMLInputElement} */ (control);
    const successor = find(`[name="${CSS.escape(name)}"]`);
    if (successor) Object.assign(successor, { value, checked });
  }
}

const fit = () => whileBusy("Asking the bundle what it needs…", () => redraw("fit", entries()));

/**
 * Uploads a file, with a line in the list that shows how far it is.
 * @param {File} file
 * @param {string} label
 * @returns {Promise<{digest: string, line: HTMLElement} | undefined>} nothing if the user has removed it
 */
function upload(file, label) {
  const line = /** @type {HTMLElement} */ (blankUpload.content.firstElementChild?.cloneNode(true));
  const [chip, name, progress, remove] = line.children;
  const request = new XMLHttpRequest();
  [chip.textContent, name.textContent] = [label, file.name];
  progress.removeAttribute("hidden");
  find("#uploads").append(line);
  remove.addEventListener("click", () => request.abort());
  request.upload.onprogress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
  return new Promise((resolve, reject) => {
    request.onabort = () => resolve(undefined);
    request.onload = request.onerror = () => {
      progress.remove();
      if (request.status === 201) return resolve({ digest: request.responseText, line });
      line.remove();
      reject(new Error(`${file.name} was not uploaded: ${refusal(request)}.`));
    };
    request.open("POST", "/ui/blobs");
    request.send(file);
  });
}

/** @param {XMLHttpRequest} request */
function refusal(request) {
  if (request.status === 401) return "your session has ended. Reload the page; the form keeps its entries";
  const isJSON = request.getResponseHeader("Content-Type")?.includes("json");
  return isJSON ? JSON.parse(request.responseText).message : "the connection broke, or the file is beyond your quota";
}

/**
 * @param {File} file
 * @param {DOMStringMap} picker says which field the file is for.
 */
async function take(file, { field = "", label = "" }) {
  const sent = await upload(file, label);
  if (!sent) return;
  if (field === "bundle") {
    const name = file.name.replace(/\.bobbin$/, "");
    sent.line.remove();
    find("[name=bundle]").append(new Option(`${name} (uploaded)`, `${sent.digest}/${name}`, true, true));
    return fit();
  }
  const place = `/${field}/${file.name}`;
  for (const earlier of form.querySelectorAll("[name=upload]")) {
    if (earlier.getAttribute("value")?.slice(sent.digest.length) === place) earlier.closest("li")?.remove();
  }
  sent.line.append(Object.assign(document.createElement("input"), { type: "hidden", name: "upload", value: sent.digest + place }));
  save();
}

document.addEventListener("input", save);
document.addEventListener("change", async ({ target }) => {
  if (target === find("[name=bundle]") && find("[name=bundle]").value) fit();
  if (!(target instanceof HTMLInputElement && target.files)) return;
  const files = [...target.files];
  target.value = "";
  target.closest(".field")?.querySelector("[role=alert]")?.remove();
  await whileBusy("Uploading…", async () => {
    for (const file of files) await take(file, target.dataset);
  });
});
document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element && target.matches("#uploads button"))) return;
  target.closest("li")?.remove();
  save();
});
// A second click would start a second job. The back button may bring the page back as it was left.
document.addEventListener("submit", ({ target }) => {
  if (target !== form) return;
  save();
  find("#submit").disabled = true;
  find("#status").textContent = "Checking the inputs and the output…";
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const asked = new URLSearchParams(location.search);
const draft = sessionStorage.getItem(draftKey);
history.replaceState(null, "", "/ui/run");
if (asked.has("bundle")) fit();
else if (asked.size || find("[role=alert]") || !draft) save();
else whileBusy("", () => redraw("show", new URLSearchParams(draft)));
