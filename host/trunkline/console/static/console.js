// What all pages share: live updates, local times, and guards against clicks that were not meant.
// Every page works without it. All markup comes from the console's own templates.

export const find = (selector) => document.querySelector(selector);
export const parse = (html) => showLocalTimes(new DOMParser().parseFromString(html, "text/html"));
export const sleep = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));
/** A page's own script pauses live updates while it changes the page itself. */
export const updates = { paused: false };

function showLocalTimes(root) {
  const language = document.documentElement.lang.split("-")[0];
  const locale = navigator.languages.find((tag) => tag.startsWith(language)) ?? language;
  for (const time of root.querySelectorAll("time[datetime*=T]")) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.title = date.toLocaleString(locale, { dateStyle: "full", timeStyle: "long" });
    time.textContent = date.toLocaleString(locale, { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  }
  return root;
}

/** `fetch`, which shows a notice while the session has ended. The status is then 401. */
export async function request(address, options = {}) {
  const response = await fetch(address, { ...options, headers: { ...options.headers, "X-Requested-With": "fetch" } });
  find("#signed-out").hidden = response.status !== 401;
  return response;
}

/** Fetch this page again. Null if that was refused. */
export async function fetchPage(address = location.href) {
  const response = await request(address);
  if (!response.ok) return null;
  const page = parse(await response.text());
  if (page.querySelector(".me").dataset.person !== find(".me").dataset.person) {
    location.assign(address); // What one person typed must not be sent as another.
    return null;
  }
  // A new sign-in has a new value, which the forms that are already shown need too.
  for (const input of document.querySelectorAll("[name=csrf]")) input.value = page.querySelector("[name=csrf]").value;
  for (const selector of ["nav [href$=inbox]", "#registry-notice"]) replace(find(selector), page.querySelector(selector));
  return page;
}

/** Replace an element if it has changed. The keyboard's focus stays near where it was. */
export function replace(old, fresh) {
  if (!old || !fresh) return;
  const details = old.querySelectorAll("details");
  fresh.querySelectorAll("details").forEach((one, index) => { one.open = details[index]?.open ?? one.open; });
  if (old.isEqualNode(fresh)) return;
  const focusable = (root) => [root, ...root.querySelectorAll("a, button, input:not([type=hidden]), select, textarea, summary, [tabindex]")];
  const focused = focusable(old).includes(document.activeElement) && document.activeElement;
  old.replaceWith(fresh);
  if (focused) focusable(fresh).find((one) => one.isEqualNode(focused))?.focus({ preventScroll: true });
  holdButtons(fresh);
}

/** Fetch this page again, and replace each of these elements that has changed. */
export async function refresh(selectors, isStillWanted = () => true) {
  const page = await fetchPage();
  if (!page || !isStillWanted()) return;
  for (const selector of selectors) replace(find(selector), page.querySelector(selector));
}

/** A button that decides something ignores clicks just after it has appeared or moved. */
export function holdButtons(root) {
  for (const button of root.querySelectorAll("[data-decides]")) {
    button.setAttribute("aria-disabled", "true");
    setTimeout(() => button.removeAttribute("aria-disabled"), 700);
  }
}

/** An element with `data-live` is kept up to date. The value is the seconds between two looks. */
async function pollForUpdates() {
  for (;;) {
    await sleep(Number(find("[data-live]")?.dataset.live) || 1.5);
    const live = find("[data-live]");
    // Do not replace a form while someone types in it.
    const isIdle = () => !updates.paused && !live.querySelector("[aria-busy], :is(input, select, textarea):focus")
      && ![...live.querySelectorAll("input:not([type=hidden]), textarea")].some((input) => input.value !== input.defaultValue);
    try {
      if (document.hidden) continue;
      if (live && isIdle()) await refresh([`#${live.id}`], isIdle);
      else if (find("#signed-out")?.hidden === false) await fetchPage();
    } catch {
      // The console is down. The next poll tries again.
    }
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.hasAttribute("aria-busy") || event.submitter?.hasAttribute("aria-disabled")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.removeAttribute("aria-busy");
});

document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("[data-decides]")) event.preventDefault();
  if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

showLocalTimes(document);
holdButtons(document);
for (const input of document.querySelectorAll("input[name=zone]")) input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
find("[aria-invalid]")?.focus();
pollForUpdates();
