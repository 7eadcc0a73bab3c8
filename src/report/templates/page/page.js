// The run folder can be moved, so its path is taken from where this page is now.
function quotedForShell(path) {
  if (/^[\w/.:-]+$/.test(path)) return path;
  const isWindows = /^[A-Za-z]:/.test(path);
  return isWindows ? `'${path.replaceAll("'", "''")}'` : `'${path.replaceAll("'", "'\\''")}'`;
}

if (location.protocol === "file:" && location.host === "" && location.pathname.endsWith("/report.html")) {
  const page = decodeURIComponent(location.pathname).replace(/^\/(?=[A-Za-z]:)/, "");
  const folder = page.slice(0, page.lastIndexOf("/"));
  for (const place of document.querySelectorAll("[data-path]")) {
    place.textContent = quotedForShell(folder + place.dataset.path);
  }
  for (const hint of document.querySelectorAll(".where")) hint.remove();
}

// Paper cannot be unfolded.
window.addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details:not([open]):not(article details)")) {
    folded.open = true;
    window.addEventListener("afterprint", () => (folded.open = false), { once: true });
  }
  for (const image of document.images) image.loading = "eager";
});
