// Building elements. Nothing here parses markup, so text stays text.

/**
 * A child that is falsy is left out, so that a caller can write `condition && child`.
 * @typedef {Node | string | null | undefined | false} Child
 */

/**
 * Spells out the characters that could hide or reorder what is shown.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/**
 * @param {Element} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) {
    if (child) element.append(typeof child === 'string' ? visible(child) : child);
  }
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * Returns the page's element with this id, which has to be of this type.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byID(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`the page has no #${id}`);
  return element;
}

/** @param {string | undefined} text */
export const code = (text) => text && html('code', {}, text);

/**
 * Shows a name or a reason that somebody else chose. Its direction of writing cannot reorder the words around it.
 * @param {string} text
 */
export const theirs = (text) => html('bdi', {}, text);

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => html('section', { class: 'card' }, html('h3', {}, title), ...children);

/**
 * A list of any length. A call takes only so many arguments, so the items are not spread.
 * @param {Child[]} items
 */
export const list = (items) => fill(html('ul', {}), {}, items.map((item) => item && html('li', {}, item)));

/**
 * A list of names and values. A pair with no value is left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const filled = pairs.filter(([, value]) => value);
  return html('dl', {}, ...filled.flatMap(([name, value]) => [html('dt', {}, name), html('dd', {}, value)]));
}
