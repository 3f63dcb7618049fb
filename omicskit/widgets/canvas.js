// Embeds each panel's chart once, then replaces its rows. vl-convert supplies `vegaEmbed`.

function appendDiv(parent, className, text = "") {
  const element = parent.appendChild(document.createElement("div"));
  element.className = className;
  element.textContent = text;
  return element;
}

function connectBrush(model, container, view, getFrame) {
  let extent = null;
  view.addSignalListener("brush", (_, value) => {
    if (value.x) extent = value;
  });
  const isBetween = (value, [start, end]) => (value - start) * (value - end) <= 0;
  const isBrushed = (row) => extent && isBetween(row.x, extent.x) && isBetween(row.y, extent.y);
  const sendSelection = () =>
    model.send({ brushed: getFrame().rows.filter(isBrushed).map((row) => row.sample) });
  container.addEventListener("pointerdown", () => {
    extent = null;
    window.addEventListener("pointerup", () => view.runAsync().then(sendSelection), { once: true });
  });
}

// A selection slider's readout is editable, but ipywidgets ignores what is typed there.
function connectReadouts(model, sidebar) {
  const isReadout = (event) => event.target.matches(".widget-readout");
  let previousText = "";
  sidebar.addEventListener("focusin", (event) => {
    if (isReadout(event)) previousText = event.target.textContent;
  });
  sidebar.addEventListener("keydown", (event) => {
    if (!isReadout(event) || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") event.target.textContent = previousText;
    event.target.blur();
  });
  sidebar.addEventListener("focusout", (event) => {
    const text = event.target.textContent;
    if (!isReadout(event) || text === previousText) return;
    event.target.textContent = previousText; // the kernel moves the slider if the text is valid
    model.send({ typed: text, control: [...sidebar.children].indexOf(event.target.parentNode) });
  });
}

function connectTooltips(model, sidebar) {
  const setTooltips = () => {
    for (const label of sidebar.querySelectorAll(".widget-checkbox .widget-label-basic")) {
      const tooltip = model.get("tooltips")[label.textContent] ?? "";
      for (const element of [label, ...label.children]) element.title = tooltip;
    }
  };
  new MutationObserver(setTooltips).observe(sidebar, { childList: true });
  model.on("change:tooltips", setTooltips);
  setTooltips();
}

async function embedPanel(model, parent, { name, title, spec }) {
  const panel = appendDiv(parent, "omicskit-panel");
  panel.dataset.panel = name;
  appendDiv(panel, "omicskit-title", title);
  const caption = appendDiv(panel, "omicskit-caption");
  const container = appendDiv(panel, "omicskit-chart");
  const getFrame = () => model.get(`frame_${name}`);
  const copyRows = () => structuredClone(getFrame().rows);
  const { view, finalize } = await vegaEmbed(
    container,
    { ...structuredClone(spec), data: { name: "rows" }, datasets: { rows: copyRows() } },
    { actions: false, renderer: "canvas", mode: "vega-lite", logLevel: 1 },
  );
  if (spec.params) connectBrush(model, container, view, getFrame);

  let pendingDraw = Promise.resolve();
  let drawnFrame = null;
  const drawFrame = async () => {
    if (drawnFrame === getFrame()) return; // only the latest of the queued frames is drawn
    drawnFrame = getFrame();
    await view.data("rows", copyRows()).resize().runAsync();
    caption.textContent = drawnFrame.caption;
    container.style.visibility = drawnFrame.rows.length ? "visible" : "hidden";
    panel.dataset.request = drawnFrame.request;
  };
  const queueDraw = () => {
    pendingDraw = pendingDraw.then(drawFrame).catch((error) => (caption.textContent = error));
  };
  const markStale = () =>
    panel.classList.toggle("omicskit-stale", getFrame().request < model.get("request"));
  model.on(`change:frame_${name}`, queueDraw);
  model.on(`change:frame_${name}`, markStale);
  model.on("change:request", markStale);
  queueDraw();
  return finalize;
}

function render({ model, el }) {
  const finalizers = model.get("panels").flatMap((panels) => {
    const row = appendDiv(el, "omicskit-row");
    return panels.map((panel) => embedPanel(model, row, panel));
  });
  // The controls are sibling widgets, which are reachable only after `el` has been attached.
  const observer = new ResizeObserver(() => {
    const sidebar = el.closest(".omicskit-explorer")?.querySelector(".omicskit-controls");
    if (!sidebar) return;
    observer.disconnect();
    connectReadouts(model, sidebar);
    connectTooltips(model, sidebar);
  });
  observer.observe(el);
  return () => {
    observer.disconnect();
    finalizers.forEach(async (finalize) => (await finalize)());
  };
}

export default { render };
