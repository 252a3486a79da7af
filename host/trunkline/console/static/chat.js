// Chat: sends a message without leaving the page, and streams the answer.
import { find, parse, refresh, replace, request, updates } from "./console.js";

const composer = find("#composer");
const box = composer?.elements.text;
/** The message that is under way. Once it `isAnswered`, the next one may wait for its redraw. */
const sending = { done: null, isAnswered: false };

function showProblem(text) {
  const notice = composer.querySelector(".notice");
  notice.textContent = text ?? "";
  notice.hidden = !text;
}

/** Posts a form. If that is refused, it says why and returns null. */
async function post(form, submitter, headers = {}) {
  showProblem(null);
  const body = new URLSearchParams(new FormData(form, submitter));
  const response = await request(form.getAttribute("action"), { method: "POST", body, headers });
  if (response.ok) return response;
  const alert = parse(await response.text()).querySelector("#composer .notice, .empty [role=alert]");
  showProblem(response.status === 401 ? composer.dataset.signedOut : alert?.textContent ?? composer.dataset.lost);
  return null;
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** Draws the turn as it changes. Returns why the message was not used, if it was not. */
async function follow(response) {
  let [draft, run] = ["", null];
  for await (const update of linesOf(response)) {
    if (update.refusal) return update.refusal;
    const atEnd = innerHeight + scrollY > document.body.scrollHeight - 80;
    if (update.html) {
      const [old, turn] = [document.getElementById(update.run), parse(update.html).body.firstElementChild];
      if (old) replace(old, turn);
      else find("#turns").append(turn);
      if (!run) scrollTo(0, document.body.scrollHeight);
      run = update.run;
      sending.isAnswered = update.is_last;
    }
    draft = update.retract ? "" : draft + (update.text ?? "");
    const element = document.getElementById(run)?.querySelector(".draft");
    if (element) element.textContent = draft;
    if (atEnd && (update.text || update.html)) scrollTo(0, document.body.scrollHeight);
  }
}

async function send(form, submitter) {
  const typed = form === composer ? box.value : "";
  let response = null;
  updates.paused = true;
  sending.isAnswered = false;
  try {
    response = await post(form, submitter, { Accept: "application/x-ndjson" });
    if (response) {
      history.replaceState(null, "", form.getAttribute("action"));
      if (typed && box.value === typed) box.value = composer.elements.example.value = "";
      if (form === composer) form.removeAttribute("aria-busy");
      find(".welcome")?.remove();
      const refusal = await follow(response);
      showProblem(refusal);
      if (refusal) box.value ||= typed;
    }
  } catch {
    showProblem(composer.dataset.lost);
  }
  // What was typed into a question's own form must stay, unless it was sent.
  if (response || !form.querySelector(".field") || find("#signed-out").hidden) await redraw();
  updates.paused = false;
  form.removeAttribute("aria-busy");
  if (response) showLastMessage();
  if (document.activeElement === document.body && !matchMedia("(pointer: coarse)").matches) box.focus({ preventScroll: true });
}

/** Stop, Cancel and Ask again keep the page, and with it the text in the box. */
async function control(form) {
  await post(form).catch(() => showProblem(composer.dataset.lost));
  form.removeAttribute("aria-busy");
  if (!updates.paused) await redraw();
  if (document.activeElement === document.body) box.focus({ preventScroll: true });
}

async function redraw() {
  await refresh(["#turns", "#recent"]).catch(() => find("#turns").setAttribute("data-live", ""));
}

function showLastMessage() {
  [...document.querySelectorAll(".user-message")].at(-1)?.scrollIntoView();
  if (!box?.value) find(".turn [data-stream] .field :is(input, select, textarea)")?.focus();
}

document.addEventListener("keydown", (event) => {
  // Enter also picks a candidate in a Chinese input method. Safari shows that only by code 229.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.target === box && event.key === "Enter" && !event.shiftKey && !composing) {
    event.preventDefault();
    composer.requestSubmit();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!composer || event.defaultPrevented || !form.matches("[data-stream], [data-control]")) return;
  event.preventDefault();
  if (form.matches("[data-control]")) {
    control(form);
  } else if (updates.paused) {
    form.removeAttribute("aria-busy");
    if (sending.isAnswered && form === composer) sending.done.then(() => composer.requestSubmit());
    else showProblem(composer.dataset.busy);
  } else {
    sending.done = send(form, event.submitter);
  }
});

document.addEventListener("click", (event) => {
  // The second half of a double click would land on whichever button has taken the first one's place.
  if (event.detail > 1 && event.target.closest("#turns button")) return event.preventDefault();
  // An example with a placeholder goes into the box, with the part to replace selected.
  const button = event.target.closest("[data-placeholder]");
  if (!button) return;
  event.preventDefault();
  const start = button.value.indexOf(button.dataset.placeholder);
  box.value = button.value;
  composer.elements.example.value = button.dataset.example;
  box.focus();
  box.setSelectionRange(start, start + button.dataset.placeholder.length);
});

if (!location.hash) showLastMessage();
