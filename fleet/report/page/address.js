// The address says what the page shows, such as #node=dgx-7&gpu=3&finding=cooling, so it can be sent on, and Back works.

const addressOf = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => (value ?? null) !== null))}`;
const link = (view, ...content) => Object.assign(element("a", "", ...content), { href: addressOf(view) });

function goTo(view) {
  location.hash = addressOf(view);
}

function moveTo(target) {
  target.querySelector(":scope > details.part")?.setAttribute("open", "");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// `show` draws a view and returns the element to move to. Where the address names no node, the page keeps the view that it had.
function followAddress(show, firstView) {
  let shown = null;
  let target = null;
  let chosenInForm = false;

  function follow() {
    const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const view = "node" in asked ? asked : (history.state ?? shown ?? firstView);
    const choosing = chosenInForm; // the arrow keys must stay in a list that they are moving through
    chosenInForm = false;
    history.replaceState(view, "");
    if (view && (!shown || addressOf(view) !== addressOf(shown))) target = show((shown = view));
    const next = "node" in asked ? target : byId(location.hash.slice(1));
    if (next && !choosing) moveTo(next);
  }

  addEventListener("hashchange", follow);
  byId("node")?.addEventListener("change", ({ target }) => (chosenInForm = target.type !== "search"));
  addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && follow());
  follow();
  return () => shown && show(shown);
}

// Returns the node's position in DATA.nodes. For a name that is not there it says so, and returns the first.
function nodeNumber(name) {
  const number = DATA.nodes.findIndex((node) => node.name === name);
  byId("no-such").textContent = number < 0 ? `This page has no node “${name}”. It shows ${DATA.nodes[0].name}.` : "";
  return Math.max(number, 0);
}
