/** Markup comes from the page's templates alone. Scripts set text, so a name is never parsed. */

/** The elements under `root` that have a `data-part`, by that name. */
export function partsOf(root) {
  const marked = root.querySelectorAll("[data-part]");
  return Object.fromEntries(Array.from(marked, (element) => [element.dataset.part, element]));
}

/** Appends a copy of a template to `parent`, and returns the copy's parts. */
export function append(parent, id) {
  const copy = document.getElementById(id).content.cloneNode(true);
  const parts = partsOf(copy);
  parent.append(copy);
  return parts;
}

/** Sets an element's text and colour. Unchanged text is left alone, or it would be read out again. */
export function write(element, text, tone = "") {
  if (element.textContent !== text) element.textContent = text;
  element.dataset.tone = tone;
}

/** The same for a notice, which is hidden while it has nothing to say. */
export function announce(element, text, tone) {
  element.hidden = !text;
  write(element, text, tone);
}

/** What a form calls a field or a group of them, in quotation marks. */
export function labelOf(field) {
  const label = field?.labels?.[0] ?? field?.querySelector("legend");
  return label ? `“${label.firstChild.textContent.trim()}”` : undefined;
}

/** Fills an element with one child of this tag for each text. */
export function fill(parent, tag, texts) {
  const child = (textContent) => Object.assign(document.createElement(tag), { textContent });
  parent.replaceChildren(...texts.map(child));
}

/**
 * Returns the function that makes `parent` hold a copy of a template for each item. Copies are kept
 * by their item's key, so that they keep the keyboard's focus; if one goes, its neighbour gets it.
 */
export function keyedList(parent, id, keyOf, draw) {
  let rows = new Map();
  return (items) => {
    const focused = document.activeElement;
    const place = [...parent.children].findIndex((child) => child.contains(focused));
    const kept = new Map(items.map((item) => [keyOf(item), rows.get(keyOf(item))]));
    for (const [key, { row }] of rows) if (!kept.has(key)) row.remove();
    items.forEach((item, position) => {
      const parts = kept.get(keyOf(item)) ?? append(parent, id);
      kept.set(keyOf(item), parts);
      if (parent.children[position] !== parts.row) parent.children[position].before(parts.row);
      draw(parts, item);
    });
    rows = kept;
    if (place < 0 || focused.checkVisibility()) return;
    const neighbour = parent.children[place] ?? parent.lastElementChild;
    const heir = neighbour?.querySelector("a, button") ?? parent.closest("[tabindex]");
    heir.focus({ preventScroll: true });
  };
}
