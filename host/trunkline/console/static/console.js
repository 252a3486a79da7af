// Every page works without this. It adds streaming, live updates and local times.
// All markup here comes from the console's own templates; other text goes in as text.
"use strict";

const find = (selector) => document.querySelector(selector);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const sleep = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));
const TIME = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit",
});
let streaming = false;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = TIME.format(new Date(time.dateTime));
  }
  return root;
}

/** Fetch this page again, and replace each of these elements that has changed. */
async function refresh(selectors, isStillWanted = () => true) {
  const response = await fetch(location.href);
  if (response.redirected) return location.assign(response.url);
  const page = showLocalTimes(parse(await response.text()));
  if (!response.ok || !isStillWanted()) return;
  for (const selector of selectors) {
    const [old, fresh] = [find(selector), page.querySelector(selector)];
    if (old && fresh && !old.isEqualNode(fresh)) old.replaceWith(fresh);
  }
}

async function pollForUpdates() {
  for (;;) {
    await sleep(Number(find("[data-live]")?.dataset.live) || 1.5);
    const [live, waiting] = [find("[data-live]"), find("[data-awaits]")];
    // Do not replace a form while someone types in it, or is about to press one of its buttons.
    const isIdle = () => !streaming && !live.querySelector("form:hover, form:focus-within")
      && ![...live.querySelectorAll("[name=reason]")].some((input) => input.value);
    try {
      if (live && !document.hidden && isIdle()) await refresh([`#${live.id}`, "nav [href$=inbox]"], isIdle);
      if (waiting) {
        const { status } = await (await fetch(waiting.dataset.awaits)).json();
        if (["approved", "rejected", "covered"].includes(status)) waiting.requestSubmit();
      }
    } catch {
      // The console is down. The next poll tries again.
    }
  }
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function stream(form) {
  const notice = find("#composer .notice");
  notice.hidden = true;
  streaming = true;
  try {
    const response = await fetch(form.action, {
      method: "POST",
      body: new URLSearchParams(new FormData(form)),
      headers: { Accept: "application/x-ndjson" },
    });
    if (response.redirected) throw new Error("You are signed out. Copy your message, and reload.");
    if (!response.ok) {
      const alert = parse(await response.text()).querySelector("[role=alert]");
      throw new Error(alert?.textContent ?? `It was refused (${response.status}).`);
    }
    history.replaceState(null, "", form.action);
    form.reset();
    find(".welcome")?.remove();
    let draft = "";
    for await (const update of linesOf(response)) {
      const atEnd = innerHeight + scrollY > document.body.scrollHeight - 80;
      if (update.html) {
        const [old, turn] = [document.getElementById(update.run), parse(update.html).body.firstElementChild];
        if (old) {
          old.replaceWith(turn);
        } else {
          find("#turns").append(turn);
          turn.scrollIntoView();
        }
      }
      draft = update.retract ? "" : draft + (update.text ?? "");
      const element = find(".turn:last-of-type .draft");
      if (element) element.textContent = draft;
      if (atEnd && update.text) scrollTo(0, document.body.scrollHeight);
    }
  } catch (error) {
    const lost = "The connection was lost. A run that had started continues.";
    notice.textContent = error instanceof TypeError ? lost : error.message;
    notice.hidden = false;
  }
  if (notice.hidden || find(".turn")) {
    await refresh(["#turns", "#recent", "nav [href$=inbox]"]).catch(() => find("#turns").setAttribute("data-live", ""));
  }
  streaming = false;
  form.removeAttribute("aria-busy");
  showLastTurn();
}

function showLastTurn() {
  find(".turn:last-of-type")?.scrollIntoView();
  find(".turn [data-stream] .field :is(input, select, textarea)")?.focus();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (streaming && "stream" in form.dataset || form.hasAttribute("aria-busy")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
  if ("stream" in form.dataset) {
    event.preventDefault();
    stream(form);
  }
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.removeAttribute("aria-busy");
});

document.addEventListener("keydown", (event) => {
  // Enter also picks a candidate in a Chinese input method. Safari shows that only by code 229.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.target.matches("#composer textarea") && event.key === "Enter" && !event.shiftKey && !composing) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

document.addEventListener("click", (event) => {
  const example = event.target.closest("[data-example]")?.dataset.example;
  if (example) {
    const [box, placeholder] = [find("#composer textarea"), /\{\w+\}/.exec(example)];
    box.value = example;
    box.focus();
    if (placeholder) box.setSelectionRange(placeholder.index, placeholder.index + placeholder[0].length);
  }
  if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

showLocalTimes(document);
showLastTurn();
find("[aria-invalid]")?.focus();
pollForUpdates();
