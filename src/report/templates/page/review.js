const save = document.getElementById("save");
const ticked = () => Array.from(document.querySelectorAll(".gallery input:checked"), (box) => box.value);

function showTicks() {
  const count = ticked().length;
  document.getElementById("ticked").textContent = count;
  save.disabled = count === 0;
}

if (save) {
  document.addEventListener("change", showTicks);
  // Browsers bring ticks back after a reload.
  window.addEventListener("pageshow", showTicks);
  save.addEventListener("click", () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([ticked().join("\n") + "\n"], { type: "text/plain" }));
    link.download = "rejected.txt";
    link.click();
  });
}
