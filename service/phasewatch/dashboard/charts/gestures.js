/** Zooming, panning and pointing in a stack, by mouse, touch and keyboard alike. */

const WHEEL = 200; // pixels of scrolling that double the span

/**
 * `controls` has `shareAt(clientX)`, how far across the plots a pointer is, and the actions
 * `zoom(factor, share)`, `pan(share)`, `point(share or null)`, `step(rows)` and `jump(toEnd)`.
 * A drag pans, unless `select(from, to)` takes it and returns true.
 */
export function takeGestures(area, { shareAt, zoom, pan, point, step, jump, select }) {
  /** Where each finger or pressed button is, and where the last one came down. */
  const pressed = new Map();
  let origin;

  area.onpointerdown = (event) => {
    if (event.button) return;
    area.setPointerCapture(event.pointerId);
    origin = shareAt(event.clientX);
    pressed.set(event.pointerId, origin);
    point(origin);
  };
  area.onpointermove = ({ pointerId, clientX }) => {
    const [now, before] = [shareAt(clientX), pressed.get(pointerId)];
    if (before === undefined) return point(now);
    pressed.set(pointerId, now);
    const [, other] = [...pressed].find(([id]) => id !== pointerId) ?? [];
    if (now === before || now === other) return;
    if (other !== undefined) zoom(Math.abs((before - other) / (now - other)), other);
    else if (select(origin, now)) point(now);
    else pan(before - now);
  };
  area.onpointerup = area.onpointercancel = ({ pointerId }) => pressed.delete(pointerId);
  area.onpointerleave = ({ pointerType }) => pointerType === "mouse" && point(null);
  area.onblur = () => point(null);
  area.ondblclick = ({ clientX }) => zoom(0.25, shareAt(clientX));

  // The plain wheel scrolls the page, which a tall stack needs. A pinch on a pad comes with Ctrl.
  function turn(event) {
    const { ctrlKey, metaKey, deltaX, deltaY, clientX } = event;
    if (ctrlKey || metaKey) zoom(2 ** (deltaY / WHEEL), shareAt(clientX));
    else if (Math.abs(deltaX) > Math.abs(deltaY)) pan(deltaX / area.clientWidth);
    else return;
    event.preventDefault();
  }
  area.addEventListener("wheel", turn, { passive: false });

  area.onkeydown = (event) => {
    const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
    const move = (way) => () => (shiftKey ? pan(way / 4) : step(way));
    const action = {
      ArrowLeft: move(-1),
      ArrowRight: move(1),
      "+": () => zoom(0.5),
      "=": () => zoom(0.5),
      "-": () => zoom(2),
      Home: () => jump(false),
      End: () => jump(true),
    }[key];
    if (!action || ctrlKey || metaKey || altKey) return;
    event.preventDefault();
    action();
  };
}
