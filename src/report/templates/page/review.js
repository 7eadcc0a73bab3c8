// Moving through the images, and marking them by mouse or by key.
const viewer = document.getElementById("viewer");
const bar = review.querySelector(".review");
const placeKey = `mutaug place ${review.dataset.run}`;
const STATES = { reject: "rejected", accept: "accepted", "": "" };
let current = cards[0];
// What the viewer has of the current card: "new", "seed" or "difference".
let side = "new";
// For each step that can be undone, the files that it changed with their marks before and after.
let steps = [];

const cardOf = (file) => cards.find((card) => card.dataset.file === file);
const siblingsOf = (card) => Array.from(card.closest(".seed").querySelectorAll("article"));
const unmarkedSiblingsOf = (card) => siblingsOf(card).filter((sibling) => !markOf(sibling));
const unfolded = () => cards.filter((card) => !card.closest("#settled:not([open])"));
const pictureOf = (card, side) => card.closest(side === "seed" ? ".seed" : "article").querySelector(`img.${side}-image`);

function fill(texts) {
  for (const [name, text] of Object.entries(texts)) {
    for (const field of review.querySelectorAll(`[data-show="${name}"]`)) field.textContent = text;
  }
}

function showMarks() {
  for (const card of cards) {
    card.dataset.mark = markOf(card);
    card.querySelector("input").checked = markOf(card) === "reject";
    card.querySelector(".state").textContent = STATES[markOf(card)];
  }
  const count = (test) => cards.filter(test).length;
  const marked = newMarks();
  fill({
    rejected: count((card) => markOf(card) === "reject"),
    accepted: count((card) => markOf(card) === "accept"),
    unmarked: count(isOpen),
    code: marked.length > 0 ? asCode(marked) : "",
    copy: "Copy the command",
  });
  for (const id of ["save", "copy"]) document.getElementById(id).disabled = marked.length === 0;
  document.getElementById("command").hidden = marked.length === 0;
  for (const button of review.querySelectorAll('[data-key="z"]')) button.disabled = steps.length === 0;

  const isLeft = (card) => markOf(card) !== "reject";
  const isGraded = (card) => "graded" in card.dataset;
  const gradedLeft = count((card) => isGraded(card) && isLeft(card));
  const fewest = Number(review.dataset.fewestGraded);
  const lacksGraded = gradedLeft < fewest && count(isGraded) >= fewest;
  for (const warning of review.querySelectorAll(".too-few")) warning.hidden = !lacksGraded && cards.some(isLeft);
  if (viewer.open) showInViewer();
}

function showInViewer() {
  const copyOf = (picture) => Object.assign(new Image(), { src: picture.src, alt: picture.alt });
  const picture = copyOf(pictureOf(current, side));
  picture.className = `${side}-image`;
  document.getElementById("flip").replaceChildren(picture);
  const strip = siblingsOf(current).map((card) => {
    const small = copyOf(pictureOf(card, "new"));
    Object.assign(small, { className: "new-image", ariaCurrent: card === current, onclick: () => goTo(card) });
    small.dataset.mark = markOf(card);
    return small;
  });
  document.getElementById("siblings").replaceChildren(...strip);
  viewer.dataset.mark = markOf(current);
  const shown = unfolded();
  fill({
    label: current.querySelector("b").textContent,
    state: STATES[markOf(current)],
    place: `Image ${shown.indexOf(current) + 1} of ${shown.length}`,
    which: { new: "New image:", seed: "Seed:", difference: "Difference from the seed:" }[side],
    name: side === "seed" ? current.dataset.seed : current.dataset.file,
    change: current.querySelector(".change").textContent,
    seed: current.dataset.seed,
  });
}

function savePlace() {
  const place = { file: current.dataset.file, isInViewer: viewer.open, isBright: review.classList.contains("bright"), steps };
  withStorage(review, () => sessionStorage.setItem(placeKey, JSON.stringify(place)));
}

function resume() {
  loadMarks();
  const place = withStorage(review, () => JSON.parse(sessionStorage.getItem(placeKey)));
  steps = place?.steps ?? [];
  showMarks();
  if (!place) return;
  review.classList.toggle("bright", place.isBright);
  const last = cardOf(place.file) ?? cards[0];
  const next = isOpen(last) ? last : nextOpen(last);
  if (!next) return;
  goTo(next);
  if (place.isInViewer) openViewer("new");
}

function goTo(card) {
  current = card;
  side = "new";
  card.closest("#settled")?.setAttribute("open", "");
  if (viewer.open) showInViewer();
  else {
    const button = card.querySelector(".pictures");
    button.focus({ preventScroll: true });
    card.scrollIntoView({ block: "nearest" });
    // An opened card may be taller than the window.
    button.scrollIntoView({ block: "nearest" });
  }
  savePlace();
}

function nextOpen(card) {
  const at = cards.indexOf(card) + 1;
  return [...cards.slice(at), ...cards.slice(0, at)].find(isOpen);
}

function moveBy(count) {
  const shown = unfolded();
  goTo(shown[shown.indexOf(current) + count] ?? current);
}

function moveToSeed(direction) {
  const shown = unfolded();
  const beyond = shown[shown.indexOf(siblingsOf(current).at(direction > 0 ? -1 : 0)) + direction];
  goTo(beyond ? siblingsOf(beyond)[0] : current);
}

function openViewer(wanted) {
  side = wanted;
  showInViewer();
  if (!viewer.open) viewer.showModal();
  savePlace();
}

function closeViewer() {
  // Closing gives the focus back to the card that opened it.
  const lastShown = current;
  viewer.close();
  goTo(lastShown);
}

function mark(chosen, after) {
  const changed = chosen.filter((card) => markOf(card) !== after);
  if (changed.length > 0) steps.push(changed.map((card) => ({ file: card.dataset.file, before: marks.get(card) ?? "", after })));
  for (const card of changed) setMark(card, after);
  showMarks();
  savePlace();
}

function markAndGoOn(chosen, after) {
  mark(chosen, after);
  goTo(nextOpen(current) ?? current);
}

function undo() {
  // A mark that another tab has changed since is that tab's to undo.
  const own = (steps.pop() ?? []).filter(({ file, after }) => marks.get(cardOf(file)) === after);
  for (const { file, before } of own) setMark(cardOf(file), before);
  showMarks();
  goTo(cardOf(own[0]?.file) ?? current);
}

const flipTo = (wanted) => openViewer(viewer.open && side === wanted ? "new" : wanted);

// A capital letter stands for Shift with that key.
const onCard = {
  ArrowLeft: () => moveBy(-1),
  ArrowRight: () => moveBy(1),
  ArrowUp: () => moveToSeed(-1),
  ArrowDown: () => moveToSeed(1),
  r: () => markAndGoOn([current], "reject"),
  a: () => markAndGoOn([current], "accept"),
  R: () => markAndGoOn(siblingsOf(current), "reject"),
  A: () => markAndGoOn(unmarkedSiblingsOf(current), "accept"),
  u: () => mark([current], ""),
  f: () => flipTo("seed"),
  d: () => flipTo("difference"),
  Escape: () => viewer.open && closeViewer(),
};
const onReview = {
  n: () => goTo(isOpen(current) && !hasCardInView() ? current : (nextOpen(current) ?? current)),
  z: undo,
  b: () => (review.classList.toggle("bright"), savePlace()),
  c: copyCommand,
  s: saveList,
};

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > bar.offsetHeight && top < innerHeight;
}

function hasCardInView() {
  return viewer.open || (current.contains(document.activeElement) && isInView(current.querySelector(".pictures")));
}

// A layout without Latin letters goes by the places of the keys. Caps Lock changes nothing.
function nameOf(event) {
  const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.match(/^Key([A-Z])$/)?.[1];
  if (!letter || /^[ -@]$/.test(event.key)) return event.key;
  return event.shiftKey ? letter.toUpperCase() : letter.toLowerCase();
}

function onKey(event) {
  const key = nameOf(event);
  const isUndo = key === "z" && !event.altKey;
  if ((event.ctrlKey || event.metaKey || event.altKey) && !isUndo) return;
  if (!viewer.open && !isInView(review)) return;
  let action = onReview[key] ?? (hasCardInView() ? onCard[key] : undefined);
  const firstInView = () => unfolded().find((card) => isInView(card.querySelector(".pictures")));
  if (key === "ArrowRight") action ??= () => goTo(firstInView() ?? current);
  // Only the arrows repeat. A held Enter or space would press the focused button again and again.
  const isHeld = event.repeat && !key.startsWith("Arrow");
  if (action || (isHeld && ["Enter", " "].includes(key) && review.contains(event.target))) event.preventDefault();
  if (!isHeld) action?.();
}

function onClick(event) {
  const control = event.target.closest("button, label");
  if (!control) return;
  // The second click of a double one would undo the first, or mark an image that nobody has seen.
  if (event.detail > 1 && !control.dataset.key?.startsWith("Arrow")) return event.preventDefault();
  const group = control.closest(".seed");
  if (group) current = control.closest("article") ?? group.querySelector("article");
  const key = control.dataset.key;
  if (control.matches(".pictures")) openViewer("new");
  // The page must not move under the pointer.
  else if (group && key === "a") mark([current], "accept");
  else if (group && key === "A") mark(unmarkedSiblingsOf(current), "accept");
  else if (group && key === "R") mark(siblingsOf(current), "reject");
  else (onCard[key] ?? onReview[key])?.();
}

document.addEventListener("keydown", onKey);
review.addEventListener("click", onClick);
for (const card of cards) {
  card.addEventListener("focusin", () => (current = card));
  card.querySelector("input").addEventListener("change", (event) => mark([card], event.target.checked ? "reject" : ""));
}
window.addEventListener("storage", (event) => (loadMarks(event.key), showMarks()));
window.addEventListener("pageshow", resume);
// What has the focus stays clear of the bar.
new ResizeObserver(() => (document.documentElement.style.scrollPaddingTop = `${bar.offsetHeight + 8}px`)).observe(bar);
