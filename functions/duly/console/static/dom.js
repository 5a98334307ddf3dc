// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.button", {href}, "Text")`. Null and false are left out, as attributes and as children. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(rest));
  return element;
}

/**
 * Makes `parent` show `content`, touching only what differs, so that a refresh keeps the focus, the selection
 * and the scroll position. An element with a `data-key` is only ever reused for the same key.
 */
export function paint(parent, ...content) {
  const unused = [...parent.childNodes];
  const wanted = nodes(content).map((node) => {
    const index = unused.findIndex((old) => old.nodeName === node.nodeName && keyOf(old) === keyOf(node));
    return index < 0 ? node : update(unused.splice(index, 1)[0], node);
  });
  unused.forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function update(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = node.onclick;
  paint(old, [...node.childNodes]);
  return old;
}

const keyOf = (node) => node.dataset?.key;
const present = (value) => value !== null && value !== undefined && value !== false && value !== "";

function nodes(content) {
  const items = content.flat(Infinity).filter(present);
  return items.map((item) => (item instanceof Node ? item : document.createTextNode(item)));
}
