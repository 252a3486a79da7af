// Chat: sends a message without leaving the page, and streams the answer.
import { find, parse, refresh, request, updates } from "./console.js";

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
  updates.paused = true;
  try {
    const response = await request(form.action, {
      method: "POST",
      body: new URLSearchParams(new FormData(form)),
      headers: { Accept: "application/x-ndjson" },
    });
    if (response.status === 401) throw new Error("You are signed out.");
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
    await refresh(["#turns", "#recent"]).catch(() => find("#turns").setAttribute("data-live", ""));
  }
  updates.paused = false;
  form.removeAttribute("aria-busy");
  showLastTurn();
}

function showLastTurn() {
  find(".turn:last-of-type")?.scrollIntoView();
  find(".turn [data-stream] .field :is(input, select, textarea)")?.focus();
}

document.addEventListener("keydown", (event) => {
  // Enter also picks a candidate in a Chinese input method. Safari shows that only by code 229.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.target.matches("#composer textarea") && event.key === "Enter" && !event.shiftKey && !composing) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!("stream" in form.dataset) || event.defaultPrevented) return;
  event.preventDefault();
  if (updates.paused) form.removeAttribute("aria-busy");
  else stream(form);
});

document.addEventListener("click", (event) => {
  const example = event.target.closest("[data-example]")?.dataset.example;
  if (example) {
    const [box, placeholder] = [find("#composer textarea"), /\{\w+\}/.exec(example)];
    box.value = example;
    box.focus();
    if (placeholder) box.setSelectionRange(placeholder.index, placeholder.index + placeholder[0].length);
  }
});

showLastTurn();
