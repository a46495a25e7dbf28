// The least ratio of any text to what lies behind it, as WCAG defines it, and that text.
() => {
  const pen = Object.assign(document.createElement("canvas"), { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
  const light = (...colours) => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((it) => it / 255).map((it) => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  return [...document.body.querySelectorAll("*:not(title, option)")]
    .filter((element) => element.checkVisibility() && [...element.childNodes].some((child) => child.data?.trim()))
    .map((element) => {
      const drawn = element instanceof SVGElement, shape = drawn && element.matches("g > text") && element.previousElementSibling;
      const back = [...behind(element), ...(shape ? [getComputedStyle(shape).fill] : [])];
      const ratio = light(...back, getComputedStyle(element)[drawn ? "fill" : "color"]) / light(...back);
      return [Math.max(ratio, 1 / ratio), element.outerHTML.slice(0, 200)];
    }).sort(([one], [other]) => one - other)[0];
}
