// A sandboxed page has no storage, and a full one refuses more. The `section` then says so.
function withStorage(section, use) {
  try {
    return use();
  } catch {
    for (const warning of section.querySelectorAll(".no-storage")) warning.hidden = false;
  }
}
