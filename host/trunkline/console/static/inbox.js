// The inbox. A card keeps its place and its height when it is decided, so that the next one never
// moves under the pointer.
import { fetchPage, find, parse, replace, request, sleep } from "./console.js";

let latestUpdate = 0;

async function update({ keepPlaces = true } = {}) {
  const query = new URLSearchParams();
  for (const section of keepPlaces ? document.querySelectorAll("[data-section]") : []) {
    query.set(section.dataset.section, [...section.querySelectorAll("[data-card]")].map((card) => card.id).join(" "));
  }
  const number = ++latestUpdate;
  const page = await fetchPage(`${location.pathname}?${query}`);
  if (!page && find("#signed-out").hidden) throw new Error("The inbox was not sent.");
  if (!page || number !== latestUpdate) return;
  for (const old of document.querySelectorAll("#inbox [id]")) {
    const fresh = page.getElementById(old.id);
    if (fresh && "value" in old) fresh.value = old.value;
    if (fresh && keepPlaces && "card" in old.dataset) fresh.style.minHeight = old.style.minHeight = heightToKeep(old, fresh);
  }
  const focusedCard = document.activeElement.closest("[data-card]")?.id;
  replace(find("#inbox"), page.querySelector("#inbox"));
  if (focusedCard && document.activeElement === document.body) document.getElementById(focusedCard)?.focus({ preventScroll: true });
}

function heightToKeep(old, fresh) {
  return old.textContent === fresh.textContent ? old.style.minHeight : `${old.offsetHeight}px`;
}

async function decide(form, submitter) {
  const refusal = find("#refusal");
  refusal.hidden = true;
  try {
    const body = new URLSearchParams(new FormData(form, submitter));
    const response = await request(form.action, { method: "POST", body, redirect: "manual" });
    if (response.type !== "opaqueredirect" && response.status !== 401) {
      refusal.textContent = parse(await response.text()).querySelector(".empty [role=alert]").textContent;
      refusal.hidden = false;
    }
    await update();
  } catch {
    refusal.textContent = refusal.dataset.lost;
    refusal.hidden = false;
  }
  form.removeAttribute("aria-busy");
}

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || !event.target.closest("#inbox")) return;
  event.preventDefault();
  decide(event.target, event.submitter);
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) update({ keepPlaces: false }).catch(() => {});
});

for (let seconds = 1; ; seconds++) {
  await sleep(1);
  const isDue = seconds % 5 === 0 || find("[data-running]");
  const isInUse = find("#inbox [aria-busy], #inbox :is(input, select):focus");
  if (isDue && !isInUse && !document.hidden) await update().catch(() => {});
}
