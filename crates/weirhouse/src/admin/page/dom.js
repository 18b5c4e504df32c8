// Makes and updates elements. Whatever the host sends goes into the page as text, never as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const SVG_TAGS = ["svg", "polyline", "rect", "line", "text", "title"];

/** Each child is a node, a string, or an array of those. */
export function element(tag, attributes, ...children) {
  const node = SVG_TAGS.includes(tag) ? document.createElementNS(SVG_NAMESPACE, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

/** A topic's name, which is cut short if it does not fit, and then `position`, which never is. */
export function placeElement(topic, position) {
  const name = element("span", { class: "cut", title: topic }, topic);
  return element("span", { class: "place" }, name, element("span", {}, ` ${position}`));
}

/**
 * Has the effect of `replaceChildren`, but touches only what differs. A node that is replaced would
 * lose its focus, its selected text and its tooltip.
 */
export function updateChildren(parent, wantedNodes) {
  for (const [index, wanted] of wantedNodes.entries()) {
    const current = parent.childNodes[index];
    if (current) {
      updateNode(current, wanted);
    } else {
      parent.append(wanted);
    }
  }
  while (parent.childNodes.length > wantedNodes.length) {
    parent.lastChild.remove();
  }
}

function updateNode(current, wanted) {
  if (current.isEqualNode(wanted)) {
    return;
  }
  if (current.nodeName !== wanted.nodeName || current.nodeName === "#text") {
    current.replaceWith(wanted);
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) {
      current.removeAttribute(name);
    }
  }
  for (const { name, value } of wanted.attributes) {
    current.setAttribute(name, value);
  }
  updateChildren(current, [...wanted.childNodes]);
}

/**
 * Puts the children of `parent` in the order of `nodes`. Moving a node also loses its focus and its
 * selected text, so the one in use stays where it is, and the others move around it.
 */
export function reorderChildren(parent, nodes) {
  const nodeInUse = findNodeInUse(nodes);
  const topBefore = nodeInUse?.getBoundingClientRect().top;
  const shouldKeepInView = nodeInUse && window.scrollY > 0 && isOnScreen(nodeInUse);

  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === nodeInUse) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }

  if (shouldKeepInView) {
    window.scrollBy(0, nodeInUse.getBoundingClientRect().top - topBefore);
  }
}

function findNodeInUse(nodes) {
  const selection = document.getSelection();
  const target = selection.isCollapsed ? document.activeElement : selection.anchorNode;
  return nodes.find((node) => node.contains(target));
}

function isOnScreen(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < window.innerHeight;
}
