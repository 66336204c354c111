// Keeps the page's view up to date. The address after `#` says which view, and the server draws it.

const LEAST_PAUSE_MS = 2000;
const TIME_LIMIT_MS = 15000;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

const main = find("main", HTMLElement);
const notice = find("#status", HTMLElement);
const search = find("#search", HTMLInputElement);
const login = find("#login", HTMLFormElement);
const token = find("#token", HTMLInputElement);

let request = new AbortController();
let timer = 0;
let shown = "";

const parameters = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} problem Empty if there is none. */
function report(problem) {
  if (notice.textContent !== problem) notice.textContent = problem;
  notice.hidden = !problem;
  main.classList.toggle("stale", Boolean(problem));
}

/** @param {string} html From the server, which has escaped all that users wrote. */
function show(html) {
  // An update must not take away text that is being copied, nor the keyboard's place.
  const selection = getSelection();
  const isSelecting = selection?.type === "Range" && main.contains(selection.anchorNode);
  if (html === shown || (shown && isSelecting)) return;
  const focused = document.activeElement;
  const href = main.contains(focused) ? focused?.getAttribute("href") : null;
  const alike = () => [...main.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href);
  const place = href && focused instanceof HTMLAnchorElement ? alike().indexOf(focused) : -1;
  main.innerHTML = shown = html;
  if (place >= 0) (alike()[place] ?? main).focus({ preventScroll: true });
}

async function refresh() {
  clearTimeout(timer);
  request.abort();
  request = new AbortController();
  const { signal } = request;
  const began = performance.now();
  const secret = sessionStorage.getItem("token");
  try {
    const response = await fetch(`../ws/v1/ui?${parameters()}`, {
      headers: secret ? { "x-alicorn-token": secret } : {},
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIME_LIMIT_MS)]),
    });
    const text = await response.text();
    login.hidden = ![401, 403].includes(response.status);
    report(response.ok ? "" : `Alicorn cannot show this now: ${JSON.parse(text).message}`);
    if (response.ok) show(text);
  } catch {
    if (signal.aborted) return;
    report("Disconnected from Alicorn. This page keeps trying, and shows what it last knew.");
  }
  // On a large cluster the scheduler spends at most a tenth of a core on this page.
  const pause = Math.max(LEAST_PAUSE_MS, Math.min(10 * (performance.now() - began), TIME_LIMIT_MS));
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

function navigate() {
  const now = parameters();
  const view = now.has("subject") ? "" : (now.get("view") ?? "overview");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#view=${view}` ? "page" : null;
  }
  search.value = now.get("search") ?? "";
  document.title = `${now.get("subject") ?? view} · Alicorn`;
  shown = "";
  refresh();
}

search.addEventListener("input", () => {
  const now = parameters();
  if (now.has("subject")) now.set("view", "jobs");
  now.delete("subject");
  now.set("search", search.value);
  history.replaceState(null, "", `#${now}`);
  navigate();
});
login.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", token.value.trim());
  token.value = "";
  refresh();
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  if (parameters().has("subject")) main.focus({ preventScroll: true });
  navigate();
});
document.addEventListener("visibilitychange", refresh);
navigate();

export {};
