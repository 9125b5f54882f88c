// Uploads a bundle as soon as it is chosen, and adds it to the form's list of bundles.

const form = /** @type {HTMLFormElement} */ (document.querySelector("#run"));
const picker = /** @type {HTMLInputElement} */ (form.querySelector("#file"));
const bundles = /** @type {HTMLSelectElement} */ (form.querySelector("#bundle"));
const note = /** @type {HTMLElement} */ (form.querySelector("#upload-note"));
const submit = /** @type {HTMLButtonElement} */ (form.querySelector("#submit"));

/** The whole file is held in memory for its digest. No bundle is larger. */
const maxMiB = 512;

/**
 * @param {File} file
 * @returns {Promise<string>} its digest
 */
async function upload(file) {
  if (file.size > maxMiB * 2 ** 20) throw new Error(`a bundle may be at most ${maxMiB}MiB`);
  const sum = await crypto.subtle.digest("SHA-256", await file.arrayBuffer());
  const digest = Array.from(new Uint8Array(sum), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const response = await fetch(`/ui/blobs/${digest}`, { method: "PUT", body: file });
  if (response.status === 401) throw new Error("your session has ended; reload the page");
  if (!response.ok) throw new Error((await response.json()).message);
  return digest;
}

picker.addEventListener("change", async () => {
  const file = picker.files?.[0];
  if (!file) return;
  submit.disabled = true;
  note.textContent = `Uploading ${file.name}…`;
  try {
    const name = file.name.replace(/\.bobbin$/, "");
    bundles.add(new Option(`${name} (uploaded)`, `${await upload(file)}/${name}`, true, true));
    note.textContent = `Uploaded ${file.name}.`;
  } catch (error) {
    bundles.value = "";
    note.textContent = `${file.name} was not uploaded: ${error instanceof Error ? error.message : error}.`;
  }
  submit.disabled = false;
});

// A second click would start a second job. The back button may bring the page back as it was left.
form.addEventListener("submit", () => (submit.disabled = true));
addEventListener("pageshow", () => (submit.disabled = false));
