{
  const labeller = document.getElementById("labeller");
  const cards = Array.from(labeller.querySelectorAll("article"));
  const save = document.getElementById("save-labels");
  const labels = new Map();
  const storageKey = (card) => `mutaug label ${card.dataset.key}`;
  const buttonsOf = (card) => Array.from(card.querySelectorAll("button"));

  // The label is null if there is none, and empty for an image that shows no class.
  const show = (card, label) => {
    if (label === null) labels.delete(card);
    else labels.set(card, label);
    card.dataset.mark = label === null ? "" : "accept";
    for (const button of buttonsOf(card)) button.ariaPressed = button.value === label;
    const field = card.querySelector("input");
    if (field) field.value = buttonsOf(card).some((button) => button.value === label) ? "" : label;
    document.getElementById("labelled").textContent = labels.size;
    save.disabled = labels.size === 0;
  };

  const setLabel = (card, label) => {
    withStorage(labeller, () => (label === null ? localStorage.removeItem(storageKey(card)) : localStorage.setItem(storageKey(card), label)));
    show(card, label);
  };

  const restore = (event) => {
    for (const card of cards.filter((card) => !event || event.key === storageKey(card))) {
      withStorage(labeller, () => show(card, localStorage.getItem(storageKey(card))));
    }
  };

  // An apostrophe keeps a spreadsheet from running text as a formula.
  const cell = (text) => `"${text.replace(/^(?=[=+\-@])/, "'").replaceAll('"', '""')}"`;

  const saveTable = () => {
    const kept = Array.from(labeller.querySelectorAll("data"), (row) => [row.dataset.name, row.value]);
    const given = Array.from(labels, ([card, label]) => [card.dataset.name, label]);
    const lines = [...kept, ...given].map((row) => row.map(cell).join(","));
    const link = document.createElement("a");
    // The byte-order mark says that it is UTF-8, whatever the encoding of the user's other files.
    link.href = URL.createObjectURL(new Blob(["\ufefffile,label\n", lines.join("\n"), "\n"], { type: "text/csv" }));
    link.download = "labels.csv";
    link.click();
  };

  for (const [position, card] of cards.entries()) {
    const buttons = buttonsOf(card);
    // A class that is named after a digit gets that digit.
    const areDigits = buttons.every((button) => /^\d$/.test(button.value));
    for (const [nth, button] of buttons.entries()) {
      button.dataset.digit = areDigits ? button.value : (nth + 1) % 10;
      button.classList.toggle("numbered", !areDigits);
      button.addEventListener("click", () => {
        setLabel(card, button.value);
        card.focus();
      });
    }
    card.querySelector("input")?.addEventListener("change", (event) => setLabel(card, event.target.value.trim() || null));
    card.addEventListener("keydown", (event) => {
      // The report has keys of its own.
      event.stopPropagation();
      if (event.target !== card || event.ctrlKey || event.metaKey || event.altKey) return;
      const chosen = buttons.find((button) => button.dataset.digit === event.code.replace(/^(Digit|Numpad)/, ""));
      if (chosen && event.repeat) return;
      if (chosen) setLabel(card, chosen.value);
      if (["Delete", "Backspace"].includes(event.key)) setLabel(card, null);
      const step = chosen ? 1 : { ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (step) cards[position + step]?.focus();
    });
  }
  save.addEventListener("click", saveTable);
  window.addEventListener("storage", restore);
  restore();
}
