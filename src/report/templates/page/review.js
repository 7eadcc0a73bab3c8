// Marks are stored by run and file name. A file is named after its pixels, so a mark stays with its
// image whatever a review does to the order.
const review = document.getElementById("review");
const storageKey = `mutaug ${review.dataset.run}`;
const cards = Array.from(document.querySelectorAll("#cards article"));
const viewer = document.getElementById("viewer");
let marks = {};
let current = 0;
let showsSeed = false;

// A sandboxed page has no storage, and then keeps its marks only while it is open.
function withStorage(use) {
  try {
    use(localStorage);
  } catch {}
}

function loadMarks() {
  withStorage((storage) => (marks = JSON.parse(storage.getItem(storageKey)) ?? {}));
}

function setMark(file, mark) {
  // Another tab may have changed them.
  loadMarks();
  marks[file] = mark;
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(marks)));
  showMarks();
}

function filesMarked(mark) {
  return cards.map((card) => card.dataset.file).filter((file) => marks[file] === mark);
}

function showMarks() {
  if (cards.length === 0) return;
  for (const card of cards) {
    card.dataset.mark = marks[card.dataset.file] ?? "";
    card.querySelector("input").checked = card.dataset.mark === "reject";
  }
  const [rejected, accepted] = [filesMarked("reject").length, filesMarked("accept").length];
  document.getElementById("ticked").textContent = rejected;
  document.getElementById("accepted").textContent = accepted;
  document.getElementById("unseen").textContent = cards.length - rejected - accepted;
  document.getElementById("save").disabled = rejected === 0;
  if (viewer.open) showInViewer();
}

function restoreMarks() {
  loadMarks();
  // These ticks have been carried out. If that is undone, their images come back unmarked.
  for (const image of document.querySelectorAll("#rejected figure")) setMark(image.dataset.file, undefined);
  showMarks();
}

function saveList() {
  const files = filesMarked("reject");
  if (files.length === 0) return;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([files.join("\n") + "\n"], { type: "text/plain" }));
  link.download = "rejected.txt";
  link.click();
}

function showInViewer() {
  const card = cards[current];
  const picture = new Image();
  picture.src = card.querySelectorAll("img")[showsSeed ? 0 : 1].src;
  picture.alt = showsSeed ? "seed" : "new image";
  document.getElementById("flip").replaceChildren(picture);
  viewer.dataset.mark = card.dataset.mark;
  const state = { reject: ", rejected", accept: ", accepted" }[card.dataset.mark] ?? "";
  const texts = {
    label: card.querySelector("b").textContent,
    place: `${current + 1} of ${cards.length}${state}`,
    which: showsSeed ? "Seed:" : "New image:",
    name: showsSeed ? card.dataset.seed : card.dataset.file,
    change: card.querySelector(".change").textContent,
    seed: card.dataset.seed,
  };
  for (const field of viewer.querySelectorAll("[data-show]")) field.textContent = texts[field.dataset.show];
}

function focusCard() {
  const pictures = cards[current].querySelector(".pictures");
  pictures.focus({ preventScroll: true });
  cards[current].scrollIntoView({ block: "nearest" });
  // An opened card may be taller than the window.
  pictures.scrollIntoView({ block: "nearest" });
}

function moveBy(count) {
  current = Math.min(Math.max(current + count, 0), cards.length - 1);
  showsSeed = false;
  if (viewer.open) showInViewer();
  else focusCard();
}

function openViewer(withSeed) {
  showsSeed = withSeed;
  showInViewer();
  if (!viewer.open) viewer.showModal();
}

function closeViewer() {
  // Closing gives the focus back to the card that opened it.
  const lastShown = current;
  viewer.close();
  current = lastShown;
  focusCard();
}

function markAndGoOn(mark) {
  setMark(cards[current].dataset.file, mark);
  moveBy(1);
}

const cardsInARow = () => (viewer.open ? 1 : cards.filter((card) => card.offsetTop === cards[0].offsetTop).length);

const actions = {
  ArrowLeft: () => moveBy(-1),
  ArrowRight: () => moveBy(1),
  ArrowUp: () => moveBy(-cardsInARow()),
  ArrowDown: () => moveBy(cardsInARow()),
  Escape: closeViewer,
  r: () => markAndGoOn("reject"),
  a: () => markAndGoOn("accept"),
  u: () => setMark(cards[current].dataset.file, undefined),
  f: () => openViewer(!(viewer.open && showsSeed)),
  s: saveList,
};

function onKey(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (!actions[key] || event.ctrlKey || event.metaKey || event.altKey) return;
  if (viewer.open || event.target.closest("#cards") || key === "s") {
    event.preventDefault();
    actions[key]();
  } else if (key === "ArrowRight" && review.getBoundingClientRect().top < innerHeight / 2) {
    event.preventDefault();
    focusCard();
  }
}

window.addEventListener("pageshow", restoreMarks);
window.addEventListener("storage", restoreMarks);
if (cards.length > 0) {
  document.addEventListener("keydown", onKey);
  document.getElementById("save").addEventListener("click", saveList);
  document.getElementById("flip").addEventListener("click", actions.f);
  for (const button of viewer.querySelectorAll("[data-key]")) {
    button.addEventListener("click", actions[button.dataset.key]);
  }
  for (const [position, card] of cards.entries()) {
    card.addEventListener("focusin", () => (current = position));
    card.querySelector(".pictures").addEventListener("click", () => {
      current = position;
      openViewer(false);
    });
    card.querySelector("input").addEventListener("change", (event) => {
      setMark(card.dataset.file, event.target.checked ? "reject" : undefined);
    });
  }
}
