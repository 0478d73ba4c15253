import { element, find } from "./dom.js";

const tray = find("div", "attached");
const picker = find("input", "picker");

/** @type {string[]} */
let urls = [];

export const hasImages = () => urls.length > 0;

/** @param {string} url */
export function thumbnail(url) {
  return Object.assign(element("img", "thumbnail"), { src: url, alt: "An attached image" });
}

/**
 * Replaces the images that wait for the next message, and returns those that did.
 * @param {string[]} next data URLs
 */
export function exchangeImages(next) {
  const before = urls;
  urls = next;
  tray.replaceChildren(
    ...urls.map((url, index) => {
      const button = Object.assign(element("button", "", thumbnail(url)), { title: "Remove this image" });
      button.addEventListener("click", () => exchangeImages(urls.filter((_, other) => other !== index)));
      return button;
    }),
  );
  return before;
}

/** @param {FileList | null | undefined} files */
function attach(files) {
  for (const file of files ?? []) {
    if (!file.type.startsWith("image/")) continue;
    const reader = new FileReader();
    reader.addEventListener("load", () => exchangeImages([...urls, String(reader.result)]));
    reader.readAsDataURL(file);
  }
}

/** @param {HTMLElement} draft takes pasted images */
export function startImages(draft) {
  find("button", "attach").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    attach(picker.files);
    picker.value = "";
  });
  draft.addEventListener("paste", (event) => attach(event.clipboardData?.files));
}
