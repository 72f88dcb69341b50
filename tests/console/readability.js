// Run in a page. Returns what is hard to read: text of low contrast, and text that is cut off.
() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const [colour, opacity] of layers) {
      Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const contrast = (element, pseudo) => {
    const style = getComputedStyle(element, pseudo);
    const behind = [];
    let opacity = pseudo ? style.opacity : 1;
    for (let each = element; each; each = each.parentElement) {
      behind.unshift([getComputedStyle(each).backgroundColor, 1]);
      opacity *= getComputedStyle(each).opacity;
    }
    const ink = [element instanceof SVGElement ? style.fill : style.color, opacity];
    const pair = [luminance(behind), luminance([...behind, ink])];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  };

  const faults = [];
  for (const element of document.querySelectorAll("html, body, body *")) {
    if (!element.checkVisibility()) continue;
    const name = `${element.tagName} ${element.textContent.trim().slice(0, 40)}`;
    const hasText = [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    const inks = [
      ...(hasText || element.value ? [null] : []),
      ...(element.placeholder ? ["::placeholder"] : []),
      ...(["none", '""'].includes(getComputedStyle(element, "::before").content) ? [] : ["::before"]),
    ];
    for (const ratio of inks.map((pseudo) => contrast(element, pseudo))) {
      if (ratio < 4.5) faults.push(`${name}: a contrast of ${ratio.toFixed(2)}`);
    }
    const clips = getComputedStyle(element).overflowX !== "visible" && !element.matches("input, select");
    if ((clips || !element.parentElement) && element.scrollWidth > element.clientWidth) {
      faults.push(`${name}: ${element.scrollWidth} px in ${element.clientWidth}`);
    }
  }
  return faults;
}
