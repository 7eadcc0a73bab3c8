// The marks of a review, and the command and the file that hand them to mutaug.
const review = document.getElementById("review");
const cards = Array.from(review.querySelectorAll("article"));
const marks = new Map();
// Each mark has a key of its own, so no tab can write over what another has done to other images.
// A file is named after its pixels, so a mark stays with its image whatever a review does.
const keyOf = (card) => `mutaug mark ${review.dataset.run} ${card.dataset.file}`;
const markInRun = (card) => ("approved" in card.dataset ? "accept" : "");
const markOf = (card) => marks.get(card) || markInRun(card);
const isOpen = (card) => "look" in card.dataset && !markOf(card);

function loadMarks(changedKey) {
  for (const card of cards.filter((card) => !changedKey || keyOf(card) === changedKey)) {
    const stored = withStorage(review, () => localStorage.getItem(keyOf(card)));
    // Where nothing is stored, this tab may hold the only copy.
    if (["accept", "reject", ""].includes(stored)) marks.set(card, stored);
  }
}

function setMark(card, mark) {
  marks.set(card, mark);
  withStorage(review, () => localStorage.setItem(keyOf(card), mark));
}

// Those that the run does not know yet, by the numbers of their images.
function newMarks() {
  const changed = cards.filter((card) => markOf(card) !== markInRun(card));
  const marked = changed.map((card) => ({ number: Number(card.dataset.number), mark: markOf(card), file: card.dataset.file }));
  return marked.sort((a, b) => a.number - b.number);
}

const asList = (marked) => marked.map(({ mark, file }) => `${mark} ${file}\n`).join("");

// code.rs describes this word, and reads it.
function asCode(marked) {
  const first = marked[0].number;
  const values = [];
  for (const { number, mark } of marked) {
    const at = Math.floor((number - first) / 3);
    values[at] = (values[at] ?? 0) + [9, 3, 1][(number - first) % 3] * (mark === "accept" ? 1 : 2);
  }
  const letters = Array.from(values, (value) => "0abcdefghijklmnopqrstuvwxyz"[value ?? 0]);
  const bytes = new TextEncoder().encode(asList(marked));
  const check = bytes.reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5) >>> 0;
  // PowerShell would take a word that starts with a digit for a number.
  return `m${check.toString(16)}.${first}.${letters.join("")}`;
}

function saveList() {
  const marked = newMarks();
  if (marked.length === 0) return;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([asList(marked)], { type: "text/plain" }));
  // With the time in its name, mutaug notices a list that a later one has replaced.
  link.download = `review-${review.dataset.run.slice(0, 8)}-${new Date().toISOString().replace(/\D/g, "")}.txt`;
  link.click();
}

async function copyCommand() {
  const [command, button] = ["command", "copy"].map((id) => document.getElementById(id));
  if (command.hidden) return;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: copy it";
  }
}
