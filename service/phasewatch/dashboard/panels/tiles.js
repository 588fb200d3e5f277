/** The headline figures above a session or a file. */

import { append, write } from "../template.js";

/**
 * Adds a tile, and returns the function that sets it, or hides it when given nothing. An `urgent`
 * one is read out as it changes.
 */
export function addTile(parent, title, { urgent = false, wide = false } = {}) {
  const parts = append(parent, "tile");
  parts.title.textContent = parts.tile.ariaLabel = title;
  parts.tile.classList.toggle("wide", wide);
  if (urgent) Object.assign(parts.tile, { ariaLive: "assertive", ariaAtomic: "true" });
  return (figure = "", detail = "", tone = "") => {
    parts.tile.hidden = !figure;
    write(parts.figure, figure, tone);
    write(parts.detail, detail);
    parts.tile.dataset.tone = tone;
  };
}
