// Live updates, comments on lines, drafts and keys. Pages read and answer without any of it.

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const { base, run, started } = document.body.dataset;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Drafts. What has been written about a run outlasts a reload, a change of page and a refusal.
//
// Tabs share their comments. Each tab keeps its own notes, and a tab that has none starts with the latest of any tab.

// Comments on a finished task are its program's, since it is the program that is answered.
const DRAFTS = $("[data-drafts]")?.dataset.drafts ?? `gatewright:${run}:${started}`;
let drafts = stored();

const ofThisTab = {
  get(key) {
    try {
      return JSON.parse(sessionStorage.getItem(`${DRAFTS}:${key}`));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      sessionStorage.setItem(`${DRAFTS}:${key}`, JSON.stringify(value));
    } catch {
      // Without storage, it lasts as long as the page.
    }
  },
};

function stored() {
  try {
    return { comments: [], ...JSON.parse(localStorage.getItem(DRAFTS)) };
  } catch {
    return { comments: [] };
  }
}

function save() {
  try {
    localStorage.setItem(DRAFTS, JSON.stringify(drafts));
  } catch {
    // Without storage, they last as long as the page.
  }
  showPending();
}

const written = () => drafts.comments.filter((comment) => comment.body.trim());

function showPending() {
  const count = written().length;
  const idle = $(".commentable") && count === 0 ? "Select a line's number to comment on it" : "";
  for (const label of $$("[data-pending]")) {
    label.textContent = count ? `${count} line comment${count === 1 ? "" : "s"}` : idle;
    label.classList.toggle("idle", count === 0);
  }
}

function restoreDrafts(within) {
  for (const field of $$("[data-draft]", within)) {
    field.value ||= ofThisTab.get(field.dataset.draft) ?? drafts[field.dataset.draft] ?? "";
  }
  showPending();
}

function noteWhatIsSent(form) {
  const field = $("[data-draft]", form);
  const comments = "answer" in form.dataset ? written().map((comment) => JSON.stringify(comment)) : [];
  ofThisTab.set("sent", field && { key: field.dataset.draft, note: field.value, comments });
}

function forgetWhatWasSent() {
  const address = new URL(location);
  const done = address.searchParams.get("done");
  if (!done) return;
  const sent = ofThisTab.get("sent");
  if (sent) {
    // Whatever another tab has written is not among what this one sent, and stays.
    if (drafts[sent.key] === sent.note) delete drafts[sent.key];
    drafts.comments = drafts.comments.filter((comment) => !sent.comments.includes(JSON.stringify(comment)));
    ofThisTab.set(sent.key, null);
    ofThisTab.set("sent", null);
    save();
  }
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

document.addEventListener("input", ({ target }) => {
  if (target.name === "note") target.setCustomValidity("");
  if (!target.dataset.draft) return;
  ofThisTab.set(target.dataset.draft, target.value);
  drafts[target.dataset.draft] = target.value;
  save();
});

// Another tab has written, and this one must not write over it.
addEventListener("storage", ({ key }) => {
  if (key !== DRAFTS) return;
  drafts = stored();
  showComments();
  showPending();
});

// Comments on lines

const diff = $("#diff[data-comments]");

function placeOf(row) {
  const removed = row.classList.contains("del");
  return {
    commit: diff.dataset.shown,
    old: removed ? diff.dataset.old : "",
    path: row.closest(".file").dataset.path,
    line: Number(row.children[removed ? 0 : 1].textContent),
    removed,
  };
}

function rowOf(comment) {
  if (comment.commit !== diff.dataset.shown || (comment.removed && comment.old !== diff.dataset.old)) return;
  const file = $$(".file").find((each) => each.dataset.path === comment.path);
  const rows = file ? $$(comment.removed ? ".del" : ".lines > div:not(.del)", file) : [];
  return rows.find((row) => Number(row.children[comment.removed ? 0 : 1].textContent) === comment.line);
}

function editor(comment, row) {
  const where = `${comment.path}:${comment.line}`;
  const earlier = comment.commit === diff.dataset.shown ? "" : `, as of ${comment.commit.slice(0, 10)}`;
  const field = element("textarea", { rows: 2, value: comment.body, ariaLabel: `Comment on ${where}` });
  const remove = element("button", { type: "button" }, "Remove");
  const about = row ? "This is sent with your answer." : where + earlier;
  const box = element("section", { className: "comment" }, field, element("footer", {}, about, remove));
  if (!row) box.prepend(element("code", {}, comment.text));
  field.placeholder = "What should change here?";
  field.oninput = () => {
    comment.body = field.value;
    save();
  };
  remove.onclick = () => {
    drafts.comments = drafts.comments.filter((each) => each !== comment);
    box.remove();
    $("#elsewhere").hidden = !$("#elsewhere .comment");
    save();
  };
  return box;
}

function commentOn(row) {
  if (!row.nextElementSibling?.matches(".comment")) {
    const comment = { ...placeOf(row), text: $("code", row).textContent, body: "" };
    drafts.comments.push(comment);
    row.after(editor(comment, row));
  }
  $("textarea", row.nextElementSibling).focus();
}

function showComments() {
  if (!diff) return;
  for (const box of $$(".comment")) box.remove();
  drafts.comments = written();
  for (const comment of drafts.comments) {
    const row = rowOf(comment);
    if (row) row.after(editor(comment, row));
    else $("#elsewhere").append(editor(comment));
  }
  $("#elsewhere").hidden = !$("#elsewhere .comment");
}

diff?.classList.add("commentable");
diff?.addEventListener("click", ({ target }) => {
  if (target.matches(".lines i")) commentOn(target.parentElement);
});

// The place in a diff. A file that is off screen has only a guessed height, so the browser's own memory of how far the
// page was scrolled leads somewhere else. This remembers a line instead.

const PLACE = `place:${$("#diff")?.dataset.shown}:${location.search}`;

function rememberPlace() {
  const isInView = (each) => each.getBoundingClientRect().bottom > 0;
  const files = $$("#diff .file");
  const file = files.find(isInView);
  const rows = file?.open ? $$(".lines > div", file) : [];
  const row = rows.findIndex(isInView);
  const top = (rows[row] ?? file)?.getBoundingClientRect().top;
  ofThisTab.set(PLACE, file && { file: files.indexOf(file), row, top, open: files.map((each) => each.open) });
}

function returnToPlace() {
  const place = performance.getEntriesByType("navigation")[0]?.type !== "navigate" && ofThisTab.get(PLACE);
  const files = $$("#diff .file");
  if (!place || files.length !== place.open.length) return;
  files.forEach((file, index) => {
    file.open = place.open[index];
    if (index <= place.file) file.classList.add("measured");
  });
  const anchor = $$(".lines > div", files[place.file])[place.row] ?? files[place.file];
  scrollBy(0, anchor.getBoundingClientRect().top - place.top);
}

if ($("#diff .file")) {
  history.scrollRestoration = "manual";
  addEventListener("pagehide", rememberPlace);
  addEventListener("pageshow", returnToPlace);
}

// Answering

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  if (form.ariaBusy || !mayBeSent(form, submitter.dataset)) return event.preventDefault();
  form.ariaBusy = "true";
  noteWhatIsSent(form);
});

function mayBeSent(form, button) {
  if (button.confirm) return confirm(button.confirm);
  if (!("answer" in form.dataset)) return true;
  const { note, comments } = form.elements;
  comments.value = JSON.stringify(written());
  if ("no" in button && !note.value.trim() && !written().length) {
    note.setCustomValidity("Say what should change, here or on a line of the diff.");
    note.reportValidity();
    note.addEventListener("blur", () => note.setCustomValidity(""), { once: true });
    return false;
  }
  const unread = "passes" in button && written().length;
  return !unread || confirm("This passes the work as it is, without acting on your line comments. Go on?");
}

// Back can bring a page out of the browser's memory, with a note that has been sent since.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// The form that starts a run

function showPattern() {
  for (const part of $$("[data-pattern]")) part.hidden = part.dataset.pattern !== $("[name=pattern]").value;
}

$("[name=pattern]")?.addEventListener("change", showPattern);
addEventListener("pageshow", showPattern); // by then, Back has put the earlier choice in the list

// Live updates. The server says only that something has changed, and the page fetches itself again.

const served = new Map($$("[data-live]").map((region) => [region.id, region.outerHTML]));
const title = document.title;
let source, stamp, fetching, owed;

function listen() {
  source?.close();
  // A browser allows a server six connections, so tabs that nobody is looking at give theirs up.
  if (document.hidden) return;
  source = new EventSource(run ? `${base}/events?run=${encodeURIComponent(run)}` : `${base}/events`);
  source.onmessage = ({ data }) => hear(JSON.parse(data));
  source.onerror = () => {
    $("#offline").hidden = false;
    if (source.readyState === EventSource.CLOSED) setTimeout(listen, 10_000);
  };
}

function hear(news) {
  $("#offline").hidden = true;
  Object.assign($("#waiting"), { textContent: news.waiting, hidden: !news.waiting });
  document.title = news.waiting ? `(${news.waiting}) ${title}` : title;
  if (news.run) sayIfMoved(news.run);
  if (news.stamp !== stamp && served.size) refresh();
  stamp = news.stamp;
}

function sayIfMoved({ commit, questions }) {
  const shown = $("#decision[data-commit]")?.dataset;
  if (!shown) return;
  const isClosed = shown.questions.split(" ").some((id) => id && !questions.includes(id));
  const words =
    (commit !== shown.commit &&
      `The work has moved on to ${commit.slice(0, 10)}. You are looking at ${shown.commit.slice(0, 10)}.`) ||
    (isClosed && "The question on this page is no longer open.") ||
    (questions.join(" ") !== shown.questions && "This run has a new question.");
  $("#moved span").textContent = words || "";
  $("#moved").hidden = !words;
}

async function refresh() {
  owed = fetching;
  if (fetching) return;
  fetching = true;
  try {
    const response = await fetch($("[data-source]")?.dataset.source ?? location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of response.ok ? $$("[data-live]", page) : []) update(region);
  } catch {
    stamp = null; // so that the next news is taken up, whatever it is
  }
  fetching = false;
  if (owed) setTimeout(refresh, 1000);
}

function update(fresh) {
  const old = document.getElementById(fresh.id);
  // A decision that is on screen is never replaced: the banner says if it is out of date.
  if (!old || old.dataset.commit || served.get(fresh.id) === fresh.outerHTML) return;
  const selection = getSelection();
  const isTyping = old.contains(document.activeElement) && document.activeElement.matches("textarea, input");
  if (isTyping || (!selection.isCollapsed && old.contains(selection.anchorNode))) {
    owed = true;
    return;
  }
  served.set(fresh.id, fresh.outerHTML);
  const focused = old.contains(document.activeElement) && document.activeElement;
  const twin = (of) => $(`#${CSS.escape(of.id)}`, fresh);
  const scrolled = $$("pre[id], .graph[id]", old).map((box) => {
    const isAtEnd = box.matches(".output") && box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    return [twin(box), { left: box.scrollLeft, top: isAtEnd ? 1e9 : box.scrollTop }];
  });
  for (const fold of $$("details[id]", old)) twin(fold)?.toggleAttribute("open", fold.open);
  old.replaceWith(fresh);
  prepare(fresh);
  for (const [box, position] of scrolled) box?.scrollTo(position);
  if (focused) (focused.id ? twin(focused) : $$("a", fresh).find((link) => link.href === focused.href))?.focus({ preventScroll: true });
}

function prepare(within) {
  restoreDrafts(within);
  for (const output of $$(".output", within)) output.scrollTop = output.scrollHeight;
  fitPictures(within);
  tick();
}

// One that would have to shrink past legibility scrolls instead, with the work in view.
function fitPictures(within) {
  for (const box of $$(".graph", within)) {
    box.classList.toggle("wide", $("svg", box).width.baseVal.value * 0.6 > box.clientWidth);
    const subject = $(".box.active, .box.person", box) ?? $(".box.bad", box) ?? $(".box", box);
    if (!subject) continue;
    const [inner, outer] = [subject, box].map((each) => each.getBoundingClientRect());
    box.scrollLeft += inner.left - outer.left - (box.clientWidth - inner.width) / 2;
    box.scrollTop += inner.top - outer.top - (box.clientHeight - inner.height) / 2;
  }
}

function tick() {
  for (const timer of $$("[data-since]")) {
    const seconds = Math.max(0, Math.floor(Date.now() / 1000 - timer.dataset.since));
    timer.textContent = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  }
}

// Keys

function step(selector, by) {
  const items = $$(selector).filter((item) => !item.closest("details:not([open]) > :not(summary)"));
  const here = document.activeElement;
  const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  // A dialog that has just closed keeps the focus until the next frame.
  const beyond = here === document.body || here.closest("dialog") ? items : items.filter((item) => here.compareDocumentPosition(item) & side);
  const next = beyond.at(by > 0 ? 0 : -1);
  if (next) focusOn(next);
  return next;
}

function focusOn(item) {
  if (item.tabIndex < 0) item.tabIndex = -1;
  item.focus();
}

const ITEMS = "[data-item], .lines > .add, .lines > .del";
const PLACES = { i: "/", r: "/runs", c: "/cost", n: "/new" };
const KEYS = {
  j: () => step(ITEMS, 1),
  k: () => step(ITEMS, -1),
  n: () => step(".file > summary", 1)?.parentElement.scrollIntoView(),
  p: () => step(".file > summary", -1)?.parentElement.scrollIntoView(),
  c: () => diff && document.activeElement.matches("#diff .lines > div") && commentOn(document.activeElement),
  s: () => ($("#since [aria-current] + a") ?? $("#since a"))?.click(),
  d: () => $("[data-key=d]")?.click(),
  o: () => $("[data-key=o]")?.click(),
  a: () => $("[data-yes]")?.focus(), // one stray key must not land anything
  r: () => $("[data-answer] textarea")?.focus(),
  "/": () => ($("[type=search]") ? $("[type=search]").focus() : location.assign(`${base}/runs`)),
  "?": () => $("#keys").showModal(),
};
let previousKey;

function inField({ key, target, ctrlKey, metaKey }) {
  const sends = key === "Enter" && (ctrlKey || metaKey);
  const row = target.closest(".lines .comment")?.previousElementSibling;
  if (row && (sends || key === "Escape")) {
    if (!target.value.trim()) $("button", target.parentElement).click();
    focusOn(row);
  } else if (key === "Escape") {
    target.blur();
  } else if (sends && target.name === "note") {
    $("[data-no], [name=action]", target.form)?.click();
  }
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, input")) return inField(event);
  if (event.ctrlKey || event.metaKey || event.altKey || $("#keys").open) return;
  const place = previousKey === "g" && PLACES[event.key];
  previousKey = event.key;
  if (!place && !KEYS[event.key]) return;
  event.preventDefault();
  if (place) location.assign(base + place);
  else KEYS[event.key]();
});

Object.assign($("#show-keys"), { hidden: false, onclick: KEYS["?"] });
$("#moved a").onclick = (event) => {
  event.preventDefault();
  location.reload();
};
document.addEventListener("visibilitychange", listen);
setInterval(tick, 1000);
try {
  localStorage.setItem("gatewright:base", base); // for enter.js
} catch {
  // Without storage, a stable address asks for the token.
}
forgetWhatWasSent();
showComments();
prepare(document);
listen();
