// Keeps the Servers page up to date. A difference that is shown is never swapped for another,
// because its reader would then accept one that they have not read.

import { fetchPage, find, holdButtons, replace, sleep } from "./console.js";

function updateChanges(page) {
  const list = find("#changes");
  const fresh = new Map([...page.querySelectorAll("#changes form")].map((form) => [form.dataset.server, form]));
  for (const form of list.querySelectorAll("form")) {
    const isCurrent = fresh.get(form.dataset.server)?.dataset.seen === form.dataset.seen;
    form.querySelector("[data-outdated]").hidden = isCurrent;
    form.querySelector("button")?.toggleAttribute("hidden", !isCurrent);
    fresh.delete(form.dataset.server);
  }
  list.append(...fresh.values());
  list.hidden = !list.children.length;
}

function update(page) {
  const positions = () => [...document.querySelectorAll("#changes button")].map((button) => button.offsetTop).join();
  const before = positions();
  for (const id of ["#registry-notice", "#health", "#findings"]) replace(find(id), page.querySelector(id));
  updateChanges(page);
  if (positions() !== before) holdButtons(find("#changes"));
}

async function poll() {
  for (;;) {
    await sleep(Number(find("#health").dataset.seconds));
    try {
      // After a refused Accept, the page's own address is the form's.
      const page = !document.hidden && await fetchPage(find("nav [href$=servers]").href);
      if (page) update(page);
    } catch {
      // The console is down. The next poll tries again.
    }
  }
}

poll();
